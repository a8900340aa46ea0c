package server

import (
	"crypto/subtle"
	"errors"
	"net/http"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
)

const (
	// A pause that was forgotten must not leave a node unwatched for long.
	defaultPause, maxPause = 10 * time.Minute, 24 * time.Hour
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
		case access == Socket:
		case s.Token == "":
			return nil, refuse(http.StatusUnauthorized, "gputld has no token, because its state folder cannot be written; see its log")
		case subtle.ConstantTimeCompare([]byte(r.Header.Get(api.TokenHeader)), []byte(s.Token)) != 1:
			return nil, refuse(http.StatusUnauthorized, "this needs the token in gputld's state folder: run as gputld's user, or give --token-file (the %s header)", api.TokenHeader)
		}
		return change(r)
	}
}

// afterChange answers with the GPUs as a change has left them.
func (s *Server) afterChange(report *health.Report, err error) (any, *refusal) {
	switch {
	case errors.Is(err, health.ErrUnknownGPU):
		return nil, refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, health.ErrPresent):
		return nil, refuse(http.StatusConflict, "%v", err)
	case err != nil:
		return nil, refuse(http.StatusInsufficientStorage, "%v", err)
	}
	return s.listOf(report, true), nil
}

func (s *Server) clear(r *http.Request) (any, *refusal) {
	return s.afterChange(s.Monitor.Clear(r.PathValue("id")))
}

func (s *Server) forget(r *http.Request) (any, *refusal) {
	id := r.PathValue("id")
	// For as long as it is registered it would be missed again.
	for _, g := range s.Monitor.Refresh().Snapshot.GPUs {
		if g.Status != gpu.StatusMissing || g.Registration == nil || !g.Is(id) {
			continue
		}
		if _, err := s.Registry.Unregister(g.UUID); err != nil {
			return nil, registryRefusal(err)
		}
		if id = g.UUID; s.rejudge().Snapshot.Find(id) == nil {
			return s.afterChange(s.Monitor.Report(), nil)
		}
	}
	return s.afterChange(s.Monitor.Forget(id))
}

func (s *Server) pause(r *http.Request) (any, *refusal) {
	request := api.PauseRequest{Seconds: defaultPause.Seconds()}
	if refused := readBody(r, &request); refused != nil {
		return nil, refused
	}
	if request.Seconds < 1 || request.Seconds > maxPause.Seconds() {
		return nil, refuse(http.StatusBadRequest, "a pause lasts from 1 s to %.0f hours", maxPause.Hours())
	}
	length := time.Duration(request.Seconds * float64(time.Second))
	until := time.Now().Add(length)
	if err := s.Sampler.Pause(length); err != nil {
		return nil, refuse(http.StatusConflict, "cannot pause: %v; stop gputld to let go of the GPUs", err)
	}
	s.Monitor.Refresh()
	return api.Pause{Paused: true, Until: until}, nil
}

func (s *Server) resume(*http.Request) (any, *refusal) {
	s.Sampler.Resume()
	s.Monitor.Refresh()
	return api.Pause{}, nil
}

func (s *Server) simFault(r *http.Request) (any, *refusal) {
	var request api.FaultRequest
	if refused := readBody(r, &request); refused != nil {
		return nil, refused
	}
	return s.simulate(func() error { return s.Sim.Fault(r.PathValue("id"), request.Kind) })
}

func (s *Server) simHeal(r *http.Request) (any, *refusal) {
	return s.simulate(func() error { return s.Sim.Heal(r.PathValue("id")) })
}

func (s *Server) simulate(change func() error) (any, *refusal) {
	if s.Sim == nil {
		return nil, refuse(http.StatusConflict, "these GPUs are not simulated; this needs gputld --source=sim")
	}
	switch err := change(); {
	case errors.Is(err, sim.ErrUnknownGPU):
		return nil, refuse(http.StatusNotFound, "%v", err)
	case err != nil:
		return nil, refuse(http.StatusBadRequest, "%v", err)
	}
	s.Sampler.Recent(0) // A read that was under way may have missed the change.
	return s.afterChange(s.rejudge(), nil)
}

// rejudge returns a judgement that is newer than the call.
func (s *Server) rejudge() *health.Report {
	s.Sampler.Recent(0)
	return s.Monitor.Refresh()
}
