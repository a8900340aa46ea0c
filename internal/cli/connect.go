package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/statedir"
	"github.com/gputl/gputl/internal/base/textfile"
)

// A connection is the flags that say how to reach gputld.
type connection struct {
	server, tokenFile         string
	user, passwordFile        string
	caFile, certFile, keyFile string
	insecure                  bool
}

func (c *connection) declareFlags(app *kingpin.Application) {
	flag := func(name, placeholder, help string) *kingpin.FlagClause {
		return app.Flag(name, help).PlaceHolder(placeholder).Envar("GPUTL_" + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(name)))
	}
	flag("server", "URL", "URL or socket of gputld. By default it is the socket, if that can be opened, and else http://"+api.DefaultAddress+".").StringVar(&c.server)
	flag("token-file", "FILE", "File with gputld's token, for changes through a URL.").StringVar(&c.tokenFile)
	flag("user", "NAME", "User for basic auth. The password is in --password-file, or else in $GPUTL_PASSWORD.").StringVar(&c.user)
	flag("password-file", "FILE", "File with the password of --user.").StringVar(&c.passwordFile)
	flag("tls.ca-file", "FILE", "Certificates to trust, in place of the system's.").StringVar(&c.caFile)
	flag("tls.cert-file", "FILE", "Client certificate.").StringVar(&c.certFile)
	flag("tls.key-file", "FILE", "Its key, unless that is in the same file.").StringVar(&c.keyFile)
	flag("tls.insecure-skip-verify", "", "Trust any server.").BoolVar(&c.insecure)
}

func (c *connection) password() (string, error) {
	if c.passwordFile == "" {
		return os.Getenv("GPUTL_PASSWORD"), nil
	}
	text, err := textfile.Read(c.passwordFile)
	if err != nil {
		return "", fmt.Errorf("--password-file: %w", err)
	}
	return strings.TrimRight(text, "\r\n"), nil
}

// tls returns nil if no flag asks for anything.
func (c *connection) tls() (*tls.Config, error) {
	if c.caFile+c.certFile+c.keyFile == "" && !c.insecure {
		return nil, nil
	}
	config := &tls.Config{InsecureSkipVerify: c.insecure}
	if c.caFile != "" {
		pem, err := textfile.Read(c.caFile)
		if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM([]byte(pem)) {
			err = fmt.Errorf("%s has no PEM certificate", c.caFile)
		}
		if err != nil {
			return nil, fmt.Errorf("--tls.ca-file: %w", err)
		}
	}
	if c.certFile+c.keyFile != "" {
		pair, err := tls.LoadX509KeyPair(c.certFile, cmp.Or(c.keyFile, c.certFile))
		if err != nil {
			return nil, fmt.Errorf("--tls.cert-file and --tls.key-file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// stateDirs are where a gputld on this machine may keep its socket and token.
func stateDirs() []statedir.Dir {
	if dir := os.Getenv("GPUTLD_STATE_DIR"); dir != "" {
		return []statedir.Dir{statedir.Dir(dir)}
	}
	if own := statedir.Default(); own != "" {
		return []statedir.Dir{own, statedir.System}
	}
	return []statedir.Dir{statedir.System}
}

func defaultServer() string {
	for _, dir := range stateDirs() {
		if conn, err := net.DialTimeout("unix", dir.Socket(), time.Second); err == nil {
			_ = conn.Close()
			return "unix://" + dir.Socket()
		}
	}
	return api.DefaultAddress
}

func (e *env) client() (*api.Client, error) {
	config, err := e.tls()
	if err != nil {
		return nil, err
	}
	server := e.server
	if server == "" {
		server = defaultServer()
	}
	c, err := api.NewClient(server, config)
	if err != nil {
		return nil, err
	}
	c.User = e.user
	if c.Password, err = e.password(); err != nil {
		return nil, err
	}
	if e.tokenFile != "" {
		if c.Token, err = statedir.ReadToken(e.tokenFile); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
	}
	// This machine's token never goes to another machine unasked.
	if c.Token != "" || !c.IsLoopback() {
		return c, nil
	}
	for _, dir := range stateDirs() {
		if token, err := statedir.ReadToken(dir.Token()); err == nil {
			c.LocalTokens = append(c.LocalTokens, token)
		}
	}
	return c, nil
}
