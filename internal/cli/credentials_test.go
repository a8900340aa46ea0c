package cli

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gputl/gputl/internal/base/statedir"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// A target is a kind of server that gputl talks to. Both kinds take the same flags for TLS and basic auth.
type target struct {
	command string
	urlFlag string
}

var (
	gputldTarget     = target{command: "health", urlFlag: "--server="}
	prometheusTarget = target{command: "fleet", urlFlag: "--prometheus="}
)

func forEachTarget(t *testing.T, test func(*testing.T, target)) {
	t.Run("gputld", func(t *testing.T) { test(t, gputldTarget) })
	t.Run("Prometheus", func(t *testing.T) { test(t, prometheusTarget) })
}

func (to target) run(t *testing.T, address string, flags ...string) error {
	t.Setenv("GPUTLD_STATE_DIR", t.TempDir())
	e := &env{ctx: t.Context(), out: &printer{w: io.Discard}}
	return run(e, append([]string{to.command, to.urlFlag + address}, flags...))
}

// A recorder is a server that answers as gputld or as Prometheus does, and keeps the latest request.
type recorder struct {
	*httptest.Server
	mu     sync.Mutex
	latest *http.Request
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{}
	r.Server = httptest.NewUnstartedServer(r)
	r.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(r.Close)
	return r
}

func (r *recorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	r.latest = request
	r.mu.Unlock()
	if request.URL.Path == "/api/v1/gpus" {
		_, _ = io.WriteString(w, `{"node": {"state": "healthy"}, "gpus": []}`)
		return
	}
	_, _ = io.WriteString(w, `{"status": "success", "data": {"resultType": "vector", "result": []}}`)
}

// take returns the latest request and forgets it. It returns nil if none has come.
func (r *recorder) take() *http.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	request := r.latest
	r.latest = nil
	return request
}

// requestOf runs gputl, and returns a request that it sent to the recorder.
func (r *recorder) requestOf(t *testing.T, to target, address string, flags ...string) *http.Request {
	t.Helper()
	err := to.run(t, address, flags...)
	request := r.take()
	if request == nil {
		t.Fatalf("no request came with %v: %v", flags, err)
	}
	return request
}

func (r *recorder) caFlag(t *testing.T) string {
	return "--tls.ca-file=" + tempFile(t, encodePEM("CERTIFICATE", r.Certificate().Raw))
}

func tempFile(t *testing.T, content string) string { return WriteFile(t.TempDir(), "file", content) }

// pipe returns the path of something that can be read only once, as a shell's <(...) does.
func pipe(t *testing.T, content string) string {
	if runtime.GOOS != "linux" {
		return tempFile(t, content)
	}
	reader, writer, err := os.Pipe()
	Check(err)
	t.Cleanup(func() { _ = reader.Close() })
	Must(writer.WriteString(content))
	Check(writer.Close())
	return fmt.Sprintf("/dev/fd/%d", reader.Fd())
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// newClientCertificate returns a self-signed certificate for the name "ops" and its key, both as PEM.
func newClientCertificate() (certificate, key string) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	Check(err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "ops"},
		NotAfter:    time.Now().Add(time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	der := Must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	certificate = encodePEM("CERTIFICATE", der)
	key = encodePEM("PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(private)))
	return certificate, key
}

func basicAuthOf(request *http.Request) string {
	user, password, _ := request.BasicAuth()
	return user + ":" + password
}

func TestServerIsTrustedOnlyByItsCA(t *testing.T) {
	forEachTarget(t, func(t *testing.T, to target) {
		server := newRecorder(t)
		server.StartTLS()
		otherCA, _ := newClientCertificate()
		ErrorContains(t, "with no CA", to.run(t, server.URL), "cannot trust", "--tls.ca-file")
		err := to.run(t, server.URL, "--tls.ca-file="+tempFile(t, otherCA))
		ErrorContains(t, "with another CA", err, "cannot trust")
		Equal(t, "request to a server that is not trusted", server.take(), nil)

		// With any of the TLS flags, an address with no scheme is reached by https.
		for _, flag := range []string{
			server.caFlag(t),
			"--tls.ca-file=" + pipe(t, encodePEM("CERTIFICATE", server.Certificate().Raw)),
			"--tls.insecure-skip-verify",
		} {
			request := server.requestOf(t, to, server.Listener.Addr().String(), flag)
			NotEqual(t, "TLS with "+flag, request.TLS, nil)
		}
	})
}

func TestClientCertificate(t *testing.T) {
	certificate, key := newClientCertificate()
	forEachTarget(t, func(t *testing.T, to target) {
		server := newRecorder(t)
		server.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
		server.TLS.ClientCAs.AppendCertsFromPEM([]byte(certificate))
		server.StartTLS()
		NotEqual(t, "error with no certificate", to.run(t, server.URL, server.caFlag(t)), nil)
		Equal(t, "request with no certificate", server.take(), nil)

		for name, flags := range map[string][]string{
			"two files": {"--tls.cert-file=" + tempFile(t, certificate), "--tls.key-file=" + tempFile(t, key)},
			"two pipes": {"--tls.cert-file=" + pipe(t, certificate), "--tls.key-file=" + pipe(t, key)},
			"one file":  {"--tls.cert-file=" + tempFile(t, key+certificate)},
		} {
			request := server.requestOf(t, to, server.URL, append(flags, server.caFlag(t))...)
			Equal(t, "client with "+name, request.TLS.PeerCertificates[0].Subject.CommonName, "ops")
		}
	})
}

func TestBadFilesAreRefusedBeforeAnyRequest(t *testing.T) {
	certificate, key := newClientCertificate()
	empty := tempFile(t, "")
	missing := filepath.Join(t.TempDir(), "missing")
	forEachTarget(t, func(t *testing.T, to target) {
		server := newRecorder(t)
		server.Start()
		for flag, want := range map[string]string{
			"--tls.ca-file=" + missing:                    missing,
			"--tls.ca-file=" + empty:                      "take a PEM file",
			"--tls.cert-file=" + missing:                  "--tls.cert-file: open " + missing,
			"--tls.cert-file=" + empty:                    empty + " is empty",
			"--tls.cert-file=" + tempFile(t, certificate): "--tls.key-file",
			"--tls.cert-file=" + tempFile(t, key):         "--tls.cert-file",
			"--tls.key-file=" + tempFile(t, key):          "needs --tls.cert-file",
			"--password-file=" + missing:                  "--password-file: open " + missing,
		} {
			err := to.run(t, server.URL, flag)
			ErrorContains(t, flag, err, want)
			Lacks(t, flag, fmt.Sprint(err), strings.Split(key, "\n")[1])
			Equal(t, "request with "+flag, server.take(), nil)
		}
	})
}

func TestBasicAuth(t *testing.T) {
	forEachTarget(t, func(t *testing.T, to target) {
		t.Setenv("GPUTL_PASSWORD", " from the variable ")
		server := newRecorder(t)
		server.StartTLS()
		sent := func(address string, flags ...string) string {
			return basicAuthOf(server.requestOf(t, to, address, append(flags, server.caFlag(t))...))
		}
		Equal(t, "with no user", sent(server.URL), ":")
		Equal(t, "with the variable", sent(server.URL, "--user=ops"), "ops: from the variable ")

		file := "--password-file=" + pipe(t, "\ufeff from the file \r\n")
		Equal(t, "with a file", sent(server.URL, "--user=ops", file), "ops: from the file ")

		withUser := "https://url:secret@" + server.Listener.Addr().String()
		Equal(t, "in the URL", sent(withUser), "url:secret")
		Equal(t, "in the URL and the flags", sent(withUser, "--user=ops"), "ops: from the variable ")
	})
}

func TestBearerTokenAndTenant(t *testing.T) {
	t.Setenv("GPUTL_BEARER_TOKEN", "from-variable\n")
	server := newRecorder(t)
	server.StartTLS()
	sent := func(flags ...string) http.Header {
		return server.requestOf(t, prometheusTarget, server.URL, append(flags, server.caFlag(t))...).Header
	}

	header := sent("--user=ops", "--tenant=gpus")
	Equal(t, "a token comes before --user", header.Get("Authorization"), "Bearer from-variable")
	Equal(t, "tenant", header.Get("X-Scope-OrgID"), "gpus")
	Equal(t, "compression", header.Get("Accept-Encoding"), "gzip")

	header = sent("--bearer-token-file="+pipe(t, " from-file\r\n"), "--tenant=gpus", "--tenant-header=THANOS-TENANT")
	Equal(t, "a file comes before the variable", header.Get("Authorization"), "Bearer from-file")
	Equal(t, "tenant of Thanos", header.Get("THANOS-TENANT"), "gpus")

	for flag, want := range map[string]string{
		"--bearer-token-file=" + tempFile(t, "two\nlines"): "must each be one line",
		"--tenant=two\nlines":                              "must each be one line",
		"--tenant-header=two words":                        "name of an HTTP header",
	} {
		ErrorContains(t, flag, prometheusTarget.run(t, server.URL, flag), want)
	}
}

func TestRedirectTakesNoCredentialsAlong(t *testing.T) {
	t.Setenv("GPUTL_PASSWORD", "secret")
	forEachTarget(t, func(t *testing.T, to target) {
		other := newRecorder(t)
		other.StartTLS()
		redirector := httptest.NewTLSServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
		defer redirector.Close()
		// Both servers have the same certificate, so nothing but the rule on redirects keeps gputl from the other.
		ErrorContains(t, "error", to.run(t, redirector.URL, other.caFlag(t), "--user=ops"), "307")
		Equal(t, "request to the other server", other.take(), nil)
	})
}

func TestSocketOfTheStateFolderIsTheDefault(t *testing.T) {
	dir := statedir.Dir(ShortTempDir(t))
	t.Setenv("GPUTLD_STATE_DIR", string(dir))
	t.Setenv("GPUTL_PASSWORD", "secret")
	server := newRecorder(t)
	Check(server.Listener.Close())
	server.Listener = Must(net.Listen("unix", dir.Socket()))
	server.Start()
	Equal(t, "default server", defaultServer(), "unix://"+dir.Socket())

	request := server.requestOf(t, gputldTarget, dir.Socket(), "--user=ops", "--tls.insecure-skip-verify")
	Equal(t, "basic auth on the socket", basicAuthOf(request), "ops:secret")
}
