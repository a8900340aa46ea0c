package httpapi

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
)

const defaultPage, maxPage = 100, 1000

func (v view) events(r *http.Request) (any, *refusal) {
	limit, refused := number(r, "limit", defaultPage, maxPage)
	if refused != nil {
		return nil, refused
	}
	before, refused := number(r, "before", 1<<63, 1<<63)
	if refused != nil {
		return nil, refused
	}
	wanted := func(health.Event) bool { return true }
	if id := v.idOf(r.URL.Query().Get("gpu")); id != "" {
		g, refused := find(v.Monitor.Refresh().Snapshot, id)
		if refused != nil {
			return nil, refused
		}
		wanted = func(e health.Event) bool { return e.UUID == g.UUID || e.UUID == "" && e.PCIBusID == g.PCIBusID }
	}
	return v.eventPage(limit, before, wanted), nil
}

func (v view) eventPage(limit, before uint64, wanted func(health.Event) bool) api.EventPage {
	page := api.EventPage{Events: []health.Event{}}
	for _, e := range slices.Backward(v.Monitor.Events()) {
		if e.ID >= before || !wanted(e) {
			continue
		}
		if uint64(len(page.Events)) == limit {
			page.Next = page.Events[limit-1].ID
			break
		}
		if !v.showProcesses {
			e.PID, e.Process, e.Line = gpu.Optional[int]{}, "", ""
		}
		page.Events = append(page.Events, e)
	}
	return page
}

func number(r *http.Request, name string, fallback, most uint64) (uint64, *refusal) {
	if !r.URL.Query().Has(name) {
		return fallback, nil
	}
	n, err := strconv.ParseUint(r.URL.Query().Get(name), 10, 64)
	if err != nil || n < 1 || n > most {
		return 0, refuse(http.StatusBadRequest, "%s must be a whole number from 1 to %d", name, most)
	}
	return n, nil
}
