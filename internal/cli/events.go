package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
)

func declareEvents(d declarer) {
	cmd := d.Command("events", "Show the latest Xids and SXids, newest first.")
	id := cmd.Arg("id", "Only those of this GPU.").String()
	limit := cmd.Flag("limit", "How many to show, up to 1000.").Short('n').Default("20").Int()
	d.asks(cmd, func(e *env, c *api.Client) error {
		var page api.EventPage
		if err := c.Get(e.ctx, "events?"+url.Values{"gpu": {*id}, "limit": {strconv.Itoa(*limit)}}.Encode(), &page); err != nil {
			return err
		}
		if e.format == "json" {
			return e.report(page, nil)
		}
		list, err := c.GPUs(e.ctx)
		if err != nil {
			return err
		}
		printWarnings(e.out, list)
		printEvents(e.out, page.Events, list)
		if page.Next != 0 {
			e.out.line(dim, "There are older ones; raise --limit.")
		}
		return nil
	})
}

// printEvents prints a row for each run of like events, and then what each code means.
func printEvents(p *printer, events []health.Event, list api.GPUList) {
	if len(events) == 0 {
		p.line(plain, "No events.")
		return
	}
	var rows [][]cell
	var meanings []string
	for len(events) > 0 {
		e, n := events[0], 1
		for n < len(events) && events[n].Meaning == e.Meaning && events[n].PCIBusID == e.PCIBusID && events[n].PID == e.PID {
			n++
		}
		events = events[n:]
		at, process := "", e.Process
		if !e.Time.IsZero() {
			at = when(e.Time)
		}
		if e.PID.Present() {
			process = fmt.Sprintf("%s[%s]", e.Process, e.PID)
		}
		row := cells(orDash(at), deviceOf(e, list), fmt.Sprint(e.Kind, " ", e.Code), strconv.Itoa(n), string(e.Action), orDash(process))
		if e.State != health.Healthy {
			row[2].style = stateStyles[e.State]
		}
		if rows = append(rows, row); !slices.Contains(meanings, e.Meaning) {
			meanings = append(meanings, e.Meaning)
		}
	}
	p.table([]string{"TIME", "GPU", "EVENT", "N", "ACTION", "PROCESS"}, rows, 5)
	p.blank()
	for _, meaning := range meanings {
		p.line(plain, "%s", meaning)
	}
}

func deviceOf(e health.Event, list api.GPUList) string {
	for i := range list.GPUs {
		// In a daemon's history, an address may have been another GPU's.
		if g := &list.GPUs[i]; g.UUID == e.UUID || g.PCIBusID == e.PCIBusID && (e.UUID == "" || list.Driver.Saved) {
			return name(g)
		}
	}
	return cmp.Or(e.PCIBusID, e.UUID)
}
