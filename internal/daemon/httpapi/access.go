package httpapi

import (
	"crypto/subtle"
	"net"
	"net/http"

	"github.com/gputl/gputl/internal/api"
)

// Access is how far a listener's clients are trusted.
type Access int

const (
	// Public is the metrics port, which other machines reach.
	Public Access = iota
	// Local is the API port, where a change needs the token. Loopback alone proves nothing, because on a shared node
	// every job can reach it.
	Local
	// Socket is the Unix socket, which only gputld's own user can open.
	Socket
)

// authorized lets a request through only if its client may make changes.
func (s *Server) authorized(access Access, change jsonHandler) jsonHandler {
	return func(r *http.Request) (any, *httpError) {
		if err := s.authorize(access, r); err != nil {
			return nil, err
		}
		return change(r)
	}
}

func (s *Server) authorize(access Access, r *http.Request) *httpError {
	switch {
	case access == Public:
		return errorf(http.StatusNotFound, "the metrics port changes nothing; use gputld's socket or API port")
	case access == Socket || s.hasToken(r):
		return nil
	case s.TokenAdvice != "":
		return errorf(http.StatusUnauthorized, "%s", s.TokenAdvice)
	case s.Token == "":
		return errorf(http.StatusUnauthorized, "gputld has no token, because it has no state folder "+
			"that it can write; see --state.dir, or give it an --api.socket")
	default:
		return errorf(http.StatusUnauthorized, "this needs the token in gputld's state folder: "+
			"run as gputld's user, or give --token-file (the %s header)", api.TokenHeader)
	}
}

func (s *Server) hasToken(r *http.Request) bool {
	given := r.Header.Get(api.TokenHeader)
	return s.Token != "" && subtle.ConstantTimeCompare([]byte(given), []byte(s.Token)) == 1
}

// logged writes a line to the log for each change that succeeds.
func (s *Server) logged(change jsonHandler) jsonHandler {
	return func(r *http.Request) (any, *httpError) {
		result, err := change(r)
		if err == nil {
			s.Log.Info("changed on request", "route", r.URL.EscapedPath())
		}
		return result, err
	}
}

// proveToken shows a client that this server has the token, so that the client need not send it to a stranger.
func (s *Server) proveToken(access Access) jsonHandler {
	return func(r *http.Request) (any, *httpError) {
		address, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		if access == Public || s.Token == "" || !ok {
			return nil, errorf(http.StatusNotFound, "this listener takes no token")
		}
		return api.ProofOf(s.Token, address, r.URL.Query().Get("nonce")), nil
	}
}
