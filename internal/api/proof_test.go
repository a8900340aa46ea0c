package api_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/daemon"
	"github.com/gputl/gputl/internal/daemon/httpapi"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func newGputld(t *testing.T, token string) *httptest.Server {
	d := Must(daemon.Start(daemon.Config{
		Source: Must(sim.NewSource()),
		Log:    slog.New(slog.DiscardHandler),
		HTTP:   httpapi.Options{Token: token},
	}))
	s := httptest.NewServer(d.Handler(httpapi.Local))
	t.Cleanup(func() {
		s.Close()
		Check(d.Close(context.Background()))
	})
	return s
}

func resume(t *testing.T, address string) error {
	c := Must(api.NewClient(address, nil))
	c.LocalTokens = []string{"another user's", "secret"}
	return c.Post(t.Context(), "resume", nil, new(api.Pause))
}

func TestLocalTokenGoesToTheGputldThatHasIt(t *testing.T) {
	Equal(t, "error", resume(t, newGputld(t, "secret").URL), nil)
}

func TestLocalTokenGoesToNoOtherListener(t *testing.T) {
	relay := httputil.NewSingleHostReverseProxy(Must(url.Parse(newGputld(t, "secret").URL)))
	for name, handler := range map[string]http.Handler{
		"a program that agrees to all":  answerWith(http.StatusOK, "{}"),
		"one that asks the real gputld": relay,
	} {
		var tokens string
		stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			tokens += r.Header.Get(api.TokenHeader)
			handler.ServeHTTP(w, r)
		}))
		_ = resume(t, stranger.URL) // Only what was sent matters.
		stranger.Close()
		Equal(t, "tokens sent to "+name, tokens, "")
	}
}
