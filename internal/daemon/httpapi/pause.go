package httpapi

import (
	"net/http"
	"time"

	"github.com/gputl/gputl/internal/api"
)

const (
	defaultPause = 10 * time.Minute
	// maxPause keeps a forgotten pause from leaving a node unwatched for long.
	maxPause = 24 * time.Hour
)

func (s *Server) pause(r *http.Request) (any, *httpError) {
	request := api.PauseRequest{Seconds: defaultPause.Seconds()}
	if err := readJSON(r, &request); err != nil {
		return nil, err
	}
	if request.Seconds < 1 || request.Seconds > maxPause.Seconds() {
		return nil, errorf(http.StatusBadRequest, "a pause lasts from 1 s to %.0f hours", maxPause.Hours())
	}
	length := time.Duration(request.Seconds * float64(time.Second))
	until := time.Now().Add(length)
	if err := s.Sampler.Pause(length); err != nil {
		return nil, errorf(http.StatusConflict, "cannot pause: %v; stop gputld to let go of the GPUs", err)
	}
	s.Monitor.Refresh()
	return api.Pause{Paused: true, Until: until}, nil
}

func (s *Server) resume(*http.Request) (any, *httpError) {
	s.Sampler.Resume()
	s.Monitor.Refresh()
	return api.Pause{}, nil
}
