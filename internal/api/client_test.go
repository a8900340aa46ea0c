package api_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

const healthyNode = `{"node": {"state": "healthy"}, "gpus": [{"uuid": "GPU-a"}]}`

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func answerWith(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// listError asks a server for its GPUs, and returns only the error.
func listError(t *testing.T, server string) error {
	_, err := Must(api.NewClient(server, nil)).GPUs(t.Context())
	return err
}

// echo answers with a description of the request, as a JSON string.
func echo(w http.ResponseWriter, r *http.Request) {
	description := fmt.Sprintf("%s %s token=%s body=%s",
		r.Method, r.RequestURI, r.Header.Get(api.TokenHeader), Must(io.ReadAll(r.Body)))
	api.WriteJSON(w, http.StatusOK, description)
}

func TestRequestsKeepThePathPrefixAndOnlyChangesCarryTheToken(t *testing.T) {
	client := Must(api.NewClient(serve(t, echo).URL+"/nodes/a/", nil))
	client.Token = "secret"
	var got string

	Check(client.Get(t.Context(), "events?limit=2", &got))
	Equal(t, "Get", got, "GET /nodes/a/api/v1/events?limit=2 token= body=")
	Check(client.Post(t.Context(), "pause", api.PauseRequest{Seconds: 5}, &got))
	Equal(t, "Post", got, `POST /nodes/a/api/v1/pause token=secret body={"seconds":5}`)
	Check(client.Post(t.Context(), "resume", nil, &got))
	Equal(t, "Post with no body", got, "POST /nodes/a/api/v1/resume token=secret body=")
	Check(client.Delete(t.Context(), "unregister/"+api.Segment("../x?y"), &got))
	Equal(t, "Delete", got, "DELETE /nodes/a/api/v1/unregister/%2E%2E%2Fx%3Fy token=secret body=")
}

func TestHostAndPortAreReachedByHTTPSOnlyWithATLSConfig(t *testing.T) {
	plain := serve(t, answerWith(http.StatusOK, healthyNode))
	Equal(t, "error over http", listError(t, plain.Listener.Addr().String()), nil)

	secure := httptest.NewUnstartedServer(answerWith(http.StatusOK, healthyNode))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	address := secure.Listener.Addr().String()
	trusting := &tls.Config{RootCAs: secure.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	_, err := Must(api.NewClient(address, trusting)).GPUs(t.Context())
	Equal(t, "error over https", err, nil)

	ErrorContains(t, "http to a port with TLS", listError(t, address), "unless the URL has https://")
	ErrorContains(t, "an unknown CA", listError(t, secure.URL), "cannot trust "+secure.URL, "--tls.ca-file")
}

func TestServerThatIsNoURLIsRefused(t *testing.T) {
	for _, server := range []string{"", "http://", "ftp://127.0.0.1", "http://ops:secret@127.0.0.1:port"} {
		_, err := api.NewClient(server, nil)
		ErrorContains(t, server, err, "--server must look like")
		Lacks(t, server, fmt.Sprint(err), "secret")
	}
}

func TestIsLoopback(t *testing.T) {
	for server, want := range map[string]bool{
		"127.0.0.1:8080":         true,
		"https://[::1]:8080":     true,
		"localhost:8080":         true,
		"localhost.example:8080": false,
		"192.0.2.1:8080":         false,
		"/run/gputld.sock":       false,
	} {
		Equal(t, server, Must(api.NewClient(server, nil)).IsLoopback(), want)
	}
}

func TestSocket(t *testing.T) {
	path := filepath.Join(ShortTempDir(t), "gputld.sock")
	ErrorContains(t, "with no socket", listError(t, path), "gputld is not running at "+path)

	server := &httptest.Server{
		Listener: Must(net.Listen("unix", path)),
		Config:   &http.Server{Handler: answerWith(http.StatusOK, healthyNode)},
	}
	server.Start()
	defer server.Close()
	for _, name := range []string{path, "unix://" + path} {
		// The socket has no TLS, whatever the flags say.
		list := Must(Must(api.NewClient(name, &tls.Config{})).GPUs(t.Context()))
		Equal(t, "state from "+name, list.Node.State, health.Healthy)
	}
}

func TestClosedPortIsNamedWithoutItsPassword(t *testing.T) {
	server := serve(t, echo)
	address := server.Listener.Addr().String()
	server.Close()
	err := listError(t, "http://ops:secret@"+address)
	ErrorContains(t, "error", err, "gputld is not running at http://ops:xxxxx@"+address, "start it")
}

func TestAnswersThatAreNoListOfGPUs(t *testing.T) {
	const notJSON = "not the expected JSON; is that gputld?"
	const noList = "sent no list of GPUs; is that gputld?"
	for _, test := range []struct {
		name   string
		status int
		body   string
		want   string
	}{
		{name: "gputld's own error", status: 409, body: `{"error": "gputld is paused"}`, want: "gputld is paused"},
		{name: "a missing token", status: 401, body: `{"error": "give the token"}`, want: "give the token"},
		{name: "basic auth", status: 401, body: "Unauthorized", want: "give --user, and --password-file"},
		{name: "another program's 404", status: 404, body: "<html>", want: "answered 404 Not Found; is that gputld?"},
		{name: "a failure with a list", status: 502, body: healthyNode, want: "answered 502 Bad Gateway"},
		{name: "a web page", status: 200, body: "<html>", want: notJSON},
		{name: "an empty body", status: 200, body: "", want: notJSON},
		{name: "JSON of another shape", status: 200, body: `{"gpus": 8}`, want: notJSON},
		{name: "an empty object", status: 200, body: "{}", want: noList},
		{name: "GPUs with no verdict", status: 200, body: `{"gpus": []}`, want: noList},
		{name: "a verdict with no GPUs", status: 200, body: `{"node": {"state": "healthy"}}`, want: noList},
	} {
		server := serve(t, answerWith(test.status, test.body))
		ErrorContains(t, test.name, listError(t, server.URL), test.want)
	}
}

func TestAnswerThatIsCutShort(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, healthyNode[:len(healthyNode)-2])
		Check(http.NewResponseController(w).Flush())
		panic(http.ErrAbortHandler) // This closes the connection, as the end of a process does.
	})
	ErrorContains(t, "error", listError(t, server.URL), server.URL+" was cut short")
}

func TestAnswerThatNeverEnds(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		filler := strings.Repeat("x", 1<<20)
		_, err := io.WriteString(w, `{"hostname": "`)
		for err == nil {
			_, err = io.WriteString(w, filler)
		}
	})
	client := Must(api.NewClient(server.URL, nil))
	client.SetTimeout(0) // On a slow machine, the limit of time must not come before the limit of size.
	_, err := client.GPUs(t.Context())
	ErrorContains(t, "error", err, "sent more than 64 MiB")
}

func TestServerThatHangs(t *testing.T) {
	for name, sentFirst := range map[string]string{"before the header": "", "in the body": `{"gpus": [`} {
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if sentFirst != "" {
				_, _ = io.WriteString(w, sentFirst)
				_ = http.NewResponseController(w).Flush()
			}
			<-r.Context().Done()
		})
		client := Must(api.NewClient(server.URL, nil))
		client.SetTimeout(100 * time.Millisecond)
		_, err := client.GPUs(t.Context())
		ErrorContains(t, name, err, server.URL+" did not answer in time")
		ErrorIs(t, name, err, context.DeadlineExceeded)
	}
}

func TestCancelledRequestEndsAtOnce(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_, err := Must(api.NewClient(server.URL, nil)).GPUs(ctx)
	ErrorIs(t, "error", err, context.Canceled)
}

func TestRedirectIsNotFollowed(t *testing.T) {
	var requestsToOther atomic.Int32
	other := serve(t, func(http.ResponseWriter, *http.Request) { requestsToOther.Add(1) })
	server := serve(t, http.RedirectHandler(other.URL, http.StatusTemporaryRedirect).ServeHTTP)
	client := Must(api.NewClient(server.URL, nil))
	client.Token = "secret"

	err := client.Post(t.Context(), "resume", nil, new(api.Pause))
	ErrorContains(t, "error", err, "307 Temporary Redirect", "follows no redirect")
	Equal(t, "requests to the other server", requestsToOther.Load(), 0)
}
