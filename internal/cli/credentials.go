package cli

// This file turns flags into TLS and authentication, with the parts of prometheus/common/config. It does not use that
// package's NewClientFromConfig, whose client is made for scraping. That client turns off gzip, which the long answers
// of range queries need, and reads its files again for each request, which fails for a pipe such as <(vault read ...).

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	promconfig "github.com/prometheus/common/config"

	"github.com/gputl/gputl/internal/base/textfile"
)

// An authenticator wraps a transport so that each request carries credentials.
type authenticator func(http.RoundTripper) http.RoundTripper

// tlsConfig returns the configuration that the --tls.* flags describe, or nil if none of them is set.
func (c *connection) tlsConfig() (*tls.Config, error) {
	certificate, key, err := c.readClientCertificate()
	if err != nil {
		return nil, err
	}
	settings := promconfig.TLSConfig{
		CAFile:             c.caFile,
		Cert:               certificate,
		Key:                promconfig.Secret(key),
		InsecureSkipVerify: c.skipVerify,
	}
	if settings == (promconfig.TLSConfig{}) {
		return nil, nil
	}
	config, err := promconfig.NewTLSConfig(&settings)
	if err != nil {
		return nil, fmt.Errorf("%w; --tls.ca-file, --tls.cert-file and --tls.key-file each take a PEM file", err)
	}
	return config, nil
}

// readClientCertificate returns the PEM text of the client's certificate and of its key, or nothing if no flag names
// them. The library would read the files anew at each handshake, and a pipe can be read only once.
func (c *connection) readClientCertificate() (certificate, key string, err error) {
	if c.certFile == "" && c.keyFile == "" {
		return "", "", nil
	}
	if c.certFile == "" {
		return "", "", errors.New("--tls.key-file needs --tls.cert-file too")
	}
	certificate, err = readPEMFile("--tls.cert-file", c.certFile)
	if err != nil {
		return "", "", err
	}
	if c.keyFile == "" {
		return certificate, certificate, nil
	}
	key, err = readPEMFile("--tls.key-file", c.keyFile)
	return certificate, key, err
}

func readPEMFile(flag, path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	if len(data) == 0 {
		// The library would take this to mean that no certificate is wanted.
		return "", fmt.Errorf("%s: %s is empty", flag, path)
	}
	return string(data), nil
}

// bearerOrBasicAuth returns an authenticator for a bearer token. If the token is empty, it does as basicAuth does.
func (c *connection) bearerOrBasicAuth(token string) (authenticator, error) {
	if token == "" {
		return c.basicAuth()
	}
	return func(next http.RoundTripper) http.RoundTripper {
		return promconfig.NewAuthorizationCredentialsRoundTripper("Bearer", promconfig.NewInlineSecret(token), next)
	}, nil
}

// basicAuth returns an authenticator for --user and its password, or nil if there is no --user.
func (c *connection) basicAuth() (authenticator, error) {
	password, err := c.password()
	if err != nil || c.user == "" {
		return nil, err
	}
	return func(next http.RoundTripper) http.RoundTripper {
		user := promconfig.NewInlineSecret(c.user)
		return promconfig.NewBasicAuthRoundTripper(user, promconfig.NewInlineSecret(password), next)
	}, nil
}

// password reads --password-file, or else $GPUTL_PASSWORD. The library's own reader would trim spaces, which may be
// part of a password, and would keep a byte order mark, which is not.
func (c *connection) password() (string, error) {
	if c.passwordFile == "" {
		return os.Getenv("GPUTL_PASSWORD"), nil
	}
	password, err := textfile.Read(c.passwordFile)
	if err != nil {
		return "", fmt.Errorf("--password-file: %w", err)
	}
	return strings.TrimRight(password, "\r\n"), nil
}
