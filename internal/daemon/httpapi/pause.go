package httpapi

import (
	"net/http"
	"time"

	"github.com/gputl/gputl/internal/api"
)

const (
	// A pause that was forgotten must not leave a node unwatched for long.
	defaultPause, maxPause = 10 * time.Minute, 24 * time.Hour
)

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
