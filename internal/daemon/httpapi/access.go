package httpapi

import (
	"crypto/subtle"
	"net"
	"net/http"

	"github.com/gputl/gputl/internal/api"
)

// guard is admit for a change that is worth a line in the log.
func (s *Server) guard(access Access, change answer) answer {
	return s.admit(access, func(r *http.Request) (any, *refusal) {
		result, refused := change(r)
		if refused == nil {
			s.Log.Info("changed on request", "route", r.URL.EscapedPath())
		}
		return result, refused
	})
}

// admit lets a change through only for those who may make it. On a shared node every job can reach loopback.
func (s *Server) admit(access Access, change answer) answer {
	return func(r *http.Request) (any, *refusal) {
		switch {
		case access == Public:
			return nil, refuse(http.StatusNotFound, "the metrics port changes nothing; use gputld's socket or API port")
		case access == Socket, s.Token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get(api.TokenHeader)), []byte(s.Token)) == 1:
			return change(r)
		case s.TokenAdvice != "":
			return nil, refuse(http.StatusUnauthorized, "%s", s.TokenAdvice)
		case s.Token == "":
			return nil, refuse(http.StatusUnauthorized, "gputld has no token, because it has no state folder that it can write; see --state.dir, or give it an --api.socket")
		default:
			return nil, refuse(http.StatusUnauthorized, "this needs the token in gputld's state folder: run as gputld's user, or give --token-file (the %s header)", api.TokenHeader)
		}
	}
}

// prove answers a client that wants to know that this is the gputld whose token it has.
func (s *Server) prove(access Access) answer {
	return func(r *http.Request) (any, *refusal) {
		listener, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		if access == Public || s.Token == "" || !ok {
			return nil, refuse(http.StatusNotFound, "this listener takes no token")
		}
		return api.ProofOf(s.Token, listener, r.URL.Query().Get("nonce")), nil
	}
}
