package server

import (
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gputl/gputl/collector"
)

// metrics serves all groups that are on, or those of them that collect[] names.
func (s *Server) metrics() http.Handler {
	all := sync.OnceValue(func() http.Handler { return s.exporter(s.Groups) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		wanted := r.URL.Query()["collect[]"]
		if len(wanted) == 0 {
			all().ServeHTTP(w, r)
			return
		}
		for _, name := range wanted {
			if !slices.Contains(s.Groups, name) {
				writeError(w, refuse(http.StatusBadRequest, "collect[]: %.80q is unknown or off; these are on: %s", name, strings.Join(s.Groups, ", ")))
				return
			}
		}
		s.exporter(wanted).ServeHTTP(w, r)
	})
}

func (s *Server) exporter(groups []string) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector.New(s.Sampler, collector.WithOnlyGroups(groups...)))
	registry.MustRegister(s.Collectors...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      slog.NewLogLogger(s.Log.Handler(), slog.LevelError),
	})
}
