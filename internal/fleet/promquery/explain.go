package promquery

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
)

// explain turns the failure of a query into an error that names the server and says what to do.
func (c *Client) explain(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return fmt.Errorf("nothing answers at %s (%w); check --prometheus", c, network.Err)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("cannot trust %s (%w); name its CA with --tls.ca-file", c, untrusted)
	}
	if answer, ok := errors.AsType[*v1.Error](err); ok {
		detail := strings.TrimSpace(answer.Detail)
		switch {
		case hasStatus(answer, http.StatusUnauthorized), hasStatus(answer, http.StatusForbidden):
			return fmt.Errorf("%s refuses the query (%s %.200s); give --bearer-token-file, --user or --tenant",
				c, answer.Msg, detail)
		case answer.Type == v1.ErrBadResponse, answer.Type == v1.ErrClient:
			return c.notPrometheus(err)
		case hasStatus(answer, http.StatusServiceUnavailable):
			return fmt.Errorf("%s is not ready, or the query took too long (%.200s); "+
				"try again, or ask for fewer series with --match", c, detail)
		}
	}
	return fmt.Errorf("query %s: %w", c, err)
}

// hasStatus reports whether an error is for an HTTP status. The library gives that only at the end of its message.
func hasStatus(err *v1.Error, status int) bool {
	return strings.HasSuffix(err.Msg, " "+strconv.Itoa(status))
}

func (c *Client) notPrometheus(cause error) error {
	return fmt.Errorf("%s does not answer as Prometheus does (%w); "+
		"check the path of --prometheus: Prometheus's URL has no page such as /graph, and Mimir's ends in /prometheus",
		c, cause)
}
