package cli

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/alecthomas/kingpin/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/gputl/gputl/internal/base/textfile"
	"github.com/gputl/gputl/internal/fleet/promquery"
)

// queries adds the flags that say how to reach Prometheus, and sets the action of a command that asks it.
func (d declarer) queries(cmd *kingpin.CmdClause, timeout string, action func(*env, *promquery.Client) error) {
	config := promquery.Config{Header: http.Header{}}
	cmd.Flag("prometheus", "URL of Prometheus, Thanos or Mimir. --user and --tls.* hold for it too.").Envar("GPUTL_PROMETHEUS").Required().PlaceHolder("URL").StringVar(&config.URL)
	tokenFile := cmd.Flag("bearer-token-file", "File with its token, unless that is in $GPUTL_BEARER_TOKEN.").PlaceHolder("FILE").String()
	tenant := cmd.Flag("tenant", "The tenant to ask as.").Envar("GPUTL_TENANT").PlaceHolder("NAME").String()
	tenantHeader := cmd.Flag("tenant-header", "Its header. That of Thanos is THANOS-TENANT.").Default("X-Scope-OrgID").String()
	cmd.Flag("match", "Only series with this label, such as cluster=east. It can be repeated.").PlaceHolder("LABEL=VALUE").StringsVar(&config.Match)
	cmd.Flag("timeout", "How long to wait for each query.").Default(timeout).DurationVar(&config.Timeout)
	var warned sync.Map
	config.Warn = func(text string) {
		if _, before := warned.LoadOrStore(text, true); !before {
			warn("the answer may be partial: " + text)
		}
	}
	d.does(cmd, func(e *env) (err error) {
		if config.TLS, err = e.tls(); err != nil {
			return err
		}
		authorization, err := e.authorization(*tokenFile)
		if err != nil {
			return err
		}
		for name, value := range map[string]string{"Authorization": authorization, *tenantHeader: *tenant} {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return exit{2, errors.New("the token and the tenant must each be one line, and --tenant-header the name of a header")}
			} else if value != "" {
				config.Header.Set(name, value)
			}
		}
		c, err := promquery.New(config)
		if err != nil {
			return exit{2, err}
		}
		return action(e, c)
	})
}

func (c *connection) authorization(tokenFile string) (header string, err error) {
	token := os.Getenv("GPUTL_BEARER_TOKEN")
	if tokenFile != "" {
		if token, err = textfile.Read(tokenFile); err != nil {
			return "", fmt.Errorf("--bearer-token-file: %w", err)
		}
	}
	if token = strings.TrimSpace(token); token != "" {
		return "Bearer " + token, nil
	}
	password, err := c.password()
	if err != nil || c.user == "" {
		return "", err
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(c.user+":"+password)), nil
}
