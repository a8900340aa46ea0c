package httpapi

import (
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/series"
)

// dcgmGroup is what collect[] calls dcgm-exporter's names.
const dcgmGroup = "dcgm"

// metrics serves all groups that are on, or those of them that collect[] names.
func (s *Server) metrics() http.Handler {
	on := slices.Concat(s.Groups, slices.Sorted(maps.Keys(s.Collectors)))
	if s.DCGMOnly {
		on = nil
	}
	if s.DCGM != nil {
		on = append(slices.Clip(on), dcgmGroup)
	}
	all := sync.OnceValue(func() http.Handler { return s.exporter(on) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		wanted := r.URL.Query()["collect[]"]
		if len(wanted) == 0 {
			all().ServeHTTP(w, r)
			return
		}
		for _, name := range wanted {
			if !slices.Contains(on, name) {
				api.WriteError(w, http.StatusBadRequest, "collect[]: %.80q is unknown or off; these are on: %s", name, strings.Join(on, ", "))
				return
			}
		}
		s.exporter(wanted).ServeHTTP(w, r)
	})
}

func (s *Server) exporter(groups []string) http.Handler {
	var gatherer series.Gatherer
	if slices.Contains(groups, dcgmGroup) {
		gatherer.Own = append(gatherer.Own, s.DCGM)
	}
	if !s.DCGMOnly {
		readings := slices.DeleteFunc(slices.Clone(groups), func(name string) bool { return !slices.Contains(s.Groups, name) })
		gatherer.Own = append(gatherer.Own, collector.New(s.Sampler, collector.WithOnlyGroups(readings...)))
		for name, c := range s.Collectors {
			if slices.Contains(groups, name) {
				gatherer.Own = append(gatherer.Own, c)
			}
		}
		gatherer.Others = s.Runtime
	}
	return compressed(promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{
		DisableCompression: true,
		ErrorHandling:      promhttp.ContinueOnError,
		ErrorLog:           slog.NewLogLogger(s.Log.Handler(), slog.LevelError),
	}))
}
