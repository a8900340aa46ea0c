// Package promquery asks Prometheus, Thanos or Mimir.
package promquery

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

// Config says how to reach the server. All but URL may be left out.
type Config struct {
	URL    string
	TLS    *tls.Config
	Header http.Header
	// Match are label=value pairs that every series must have.
	Match   []string
	Timeout time.Duration
	// Warn is told when an answer may be partial.
	Warn func(string)
}

// A Client is safe for concurrent use.
type Client struct {
	Config
	api      v1.API
	name     string
	matchers []string
}

var labelName = regexp.MustCompile(`^[a-zA-Z_]\w*$`)

// New returns a Client.
func New(c Config) (*Client, error) {
	if !strings.Contains(c.URL, "://") {
		c.URL = map[bool]string{false: "http://", true: "https://"}[c.TLS != nil] + c.URL
	}
	address, err := url.Parse(c.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("--prometheus must look like http://prometheus:9090")
	}
	client := &Client{Config: c, name: address.Redacted()}
	for _, pair := range c.Match {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || !labelName.MatchString(name) {
			return nil, fmt.Errorf("--match is LABEL=VALUE, not %.80q", pair)
		}
		client.matchers = append(client.matchers, name+"="+strconv.Quote(value))
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = c.TLS
	inner, err := api.NewClient(api.Config{Address: c.URL, Client: &http.Client{
		Transport: withHeader{transport, c.Header}, Timeout: c.Timeout,
		// A redirect would take the token along.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}})
	client.api = v1.NewAPI(inner)
	return client, err
}

// String is the server's URL, with no password.
func (c *Client) String() string { return c.name }

type withHeader struct {
	http.RoundTripper
	header http.Header
}

func (t withHeader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, values := range t.header {
		r.Header[name] = values
	}
	return t.RoundTripper.RoundTrip(r)
}

// Select returns a selector of a metric with some matchers, and those of Match.
func (c *Client) Select(metric string, matchers ...string) string {
	return metric + "{" + strings.Join(append(matchers[:len(matchers):len(matchers)], c.matchers...), ",") + "}"
}

// Query evaluates at one time, or now if that is zero. T is model.Vector, or model.Matrix for a range selector.
func Query[T model.Value](ctx context.Context, c *Client, query string, at time.Time) (T, error) {
	value, warnings, _, err := c.api.Query(ctx, query, at)
	return result[T](c, value, warnings, err)
}

// Range evaluates at each step, both ends included.
func (c *Client) Range(ctx context.Context, query string, first, last time.Time, step time.Duration) (model.Matrix, error) {
	value, warnings, _, err := c.api.QueryRange(ctx, query, v1.Range{Start: first, End: last, Step: step})
	return result[model.Matrix](c, value, warnings, err)
}

func result[T model.Value](c *Client, value model.Value, warnings v1.Warnings, err error) (T, error) {
	typed, ok := value.(T)
	var dial *net.OpError
	var refused *v1.Error
	switch {
	case errors.As(err, &dial) && dial.Op == "dial":
		err = fmt.Errorf("nothing answers at %s (%w); set --prometheus", c.name, dial.Err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		err = fmt.Errorf("cannot trust %s (%w); name its CA with --tls.ca-file", c.name, errors.Unwrap(err))
	case errors.As(err, &refused) && (strings.HasSuffix(refused.Msg, " 401") || strings.HasSuffix(refused.Msg, " 403")):
		err = fmt.Errorf("%s refuses (%s %.200s); give --bearer-token-file, --user or --tenant", c.name, refused.Msg, strings.TrimSpace(refused.Detail))
	case errors.As(err, &refused) && (refused.Type == v1.ErrBadResponse || refused.Type == v1.ErrClient), err == nil && !ok:
		err = fmt.Errorf("%s does not answer as Prometheus does (%w); leave out a page such as /graph, but Mimir's URL ends in /prometheus", c.name, cmp.Or(err, errors.New("wrong kind of result")))
	case errors.As(err, &refused) && strings.HasSuffix(refused.Msg, " 503"):
		err = fmt.Errorf("%s is not ready, or the query took it too long (%.200s); --match asks for less", c.name, strings.TrimSpace(refused.Detail))
	case err != nil:
		err = fmt.Errorf("ask %s: %w", c.name, err)
	}
	for _, warning := range warnings {
		c.Warn(warning)
	}
	return typed, err
}
