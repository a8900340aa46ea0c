package cli

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

func declareEvents(d declarer) {
	cmd := d.command(inspect, "events", "Show the latest Xids and SXids, newest first.",
		"events",
		"events 3 --limit 100")
	id := d.gpuArg(cmd, "Show only the events of this GPU: "+gpuIDForms+".").String()
	limit := cmd.Flag("limit", "How many events to show, up to 1000.").Short('n').Default("20").Int()
	d.asks(cmd, func(e *env, client *api.Client) error { return showEvents(e, client, *id, *limit) })
}

func showEvents(e *env, client *api.Client, id string, limit int) error {
	query := url.Values{"gpu": {id}, "limit": {strconv.Itoa(limit)}}
	var page api.EventPage
	if err := client.Get(e.ctx, "events?"+query.Encode(), &page); err != nil {
		return err
	}
	if e.format == "json" {
		return e.report(page, nil)
	}
	// Only the table needs the list, for the names of the GPUs.
	list, err := client.GPUs(e.ctx)
	if err != nil {
		return err
	}
	printWarnings(e.out, list)
	printEvents(e.out, page.Events, list)
	if page.Next != 0 {
		e.out.line(dim, "There are older events. Raise --limit to see them.")
	}
	return nil
}

// printEvents prints a table in which repeated events share a row, and then says what each code means.
func printEvents(p *printer, events []health.Event, list api.GPUList) {
	if len(events) == 0 {
		p.line(plain, "No events.")
		return
	}
	var rows [][]cell
	var meanings []string
	for _, event := range text.Runs(events) {
		rows = append(rows, eventRow(event, list))
		if !slices.Contains(meanings, event.Meaning) {
			meanings = append(meanings, event.Meaning)
		}
	}
	// The count has a short heading, which leaves room for the PID at the end of the row.
	p.table([]string{"TIME", "GPU", "EVENT", "N", "ACTION", "AFFECTED"}, rows, 5)
	p.blank()
	for _, meaning := range meanings {
		p.line(plain, "%s", meaning)
	}
}

func eventRow(event text.EventRun, list api.GPUList) []cell {
	when := ""
	if !event.Time.IsZero() {
		when = text.When(event.Time)
	}
	code := cell{text: fmt.Sprintf("%s %d", event.Kind, event.Code)}
	if event.State != health.Healthy {
		code.style = stateStyles[event.State]
	}
	return []cell{
		cellOrDash(when),
		{text: text.DeviceOf(event.Event, list)},
		code,
		{text: strconv.Itoa(event.Count)},
		{text: string(event.Action)},
		cellOrDash(event.Hit()),
	}
}
