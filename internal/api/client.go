package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// DefaultAddress is where gputld serves its API.
const DefaultAddress = "127.0.0.1:8080"

const (
	// requestTimeout is well past the 3 s for which gputld waits for the driver.
	requestTimeout = 15 * time.Second
	maxAnswerBytes = 64 << 20
)

// A Client talks to one gputld.
type Client struct {
	base *url.URL
	http *http.Client
}

// NewClient returns a client for a URL, or for a bare host and port.
func NewClient(server string) (*Client, error) {
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	base, err := url.Parse(server)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--server must look like http://" + DefaultAddress)
	}
	return &Client{base: base, http: &http.Client{Timeout: requestTimeout}}, nil
}

// GPUs returns all GPUs.
func (c *Client) GPUs(ctx context.Context) (list GPUList, err error) {
	if err = c.get(ctx, "gpus", &list); err == nil && list.GPUs == nil {
		err = c.notGputld("sent no list of GPUs")
	}
	return list, err
}

// GPU returns the GPU with an index, a UUID or a PCI address.
func (c *Client) GPU(ctx context.Context, id string) (g GPU, err error) {
	err = c.get(ctx, "gpus/"+segment(id), &g)
	return g, err
}

// segment escapes text so that it stays one part of a path, even if it is "..".
func segment(text string) string { return strings.ReplaceAll(url.PathEscape(text), ".", "%2E") }

func (c *Client) get(ctx context.Context, path string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(c.base.String(), "/")+"/api/v1/"+path, nil)
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	var dial *net.OpError
	switch {
	case errors.As(err, &dial) && dial.Op == "dial":
		return fmt.Errorf("gputld is not running at %s (%w); start it, or set --server", c.base.Redacted(), dial.Err)
	case err != nil:
		return err
	}
	defer func() { _ = response.Body.Close() }()

	body := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode/100 == 2 {
		if err := body.Decode(into); err != nil {
			return c.notGputld("sent what cannot be read")
		}
		return nil
	}
	var failure Error
	switch {
	case body.Decode(&failure) == nil && failure.Error != "":
		return errors.New(failure.Error)
	case response.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%s wants a user name and password; put them in --server", c.base.Redacted())
	}
	return c.notGputld("answered " + response.Status)
}

func (c *Client) notGputld(what string) error {
	return fmt.Errorf("%s %s; is that gputld? Set --server", c.base.Redacted(), what)
}
