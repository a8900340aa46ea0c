package httpapi

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
	// afterAllEvents is above the id of every event.
	afterAllEvents = 1 << 63
)

// An eventQuery selects one page of events.
type eventQuery struct {
	limit    uint64
	beforeID uint64
	// gpu is nil for the events of the whole node.
	gpu *gpu.GPU
}

func (q eventQuery) matches(event health.Event) bool {
	switch {
	case event.ID >= q.beforeID:
		return false
	case q.gpu == nil || event.UUID == q.gpu.UUID:
		return true
	default:
		return event.UUID == "" && event.PCIBusID == q.gpu.PCIBusID
	}
}

func (v view) events(r *http.Request, id string) (any, *httpError) {
	limit, err := numberInQuery(r, "limit", defaultPageSize, maxPageSize)
	if err != nil {
		return nil, err
	}
	beforeID, err := numberInQuery(r, "before", afterAllEvents, afterAllEvents)
	if err != nil {
		return nil, err
	}
	query := eventQuery{limit: limit, beforeID: beforeID}
	if id != "" {
		query.gpu, err = findGPU(v.Monitor.Refresh().Snapshot, id)
		if err != nil {
			return nil, err
		}
	}
	return v.eventPage(query), nil
}

// eventPage returns the events that match a query, newest first.
func (v view) eventPage(query eventQuery) api.EventPage {
	page := api.EventPage{Events: []health.Event{}}
	for _, event := range slices.Backward(v.Monitor.Events()) {
		if !query.matches(event) {
			continue
		}
		if uint64(len(page.Events)) == query.limit {
			page.Next = page.Events[query.limit-1].ID
			break
		}
		if !v.showProcesses {
			event.PID = gpu.Optional[int]{}
			event.Process = ""
			event.Line = ""
		}
		page.Events = append(page.Events, event)
	}
	return page
}

func numberInQuery(r *http.Request, name string, fallback, highest uint64) (uint64, *httpError) {
	query := r.URL.Query()
	if !query.Has(name) {
		return fallback, nil
	}
	number, err := strconv.ParseUint(query.Get(name), 10, 64)
	if err != nil || number < 1 || number > highest {
		return 0, errorf(http.StatusBadRequest, "%s must be a whole number from 1 to %d", name, highest)
	}
	return number, nil
}
