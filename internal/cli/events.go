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
	cmd := d.command(look, "events", "Show the latest Xids and SXids, newest first.",
		"events", "events 3 --limit 100")
	id := d.gpuArg(cmd, "Only those of this GPU.").String()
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
	for _, e := range text.Runs(events) {
		at := ""
		if !e.Time.IsZero() {
			at = text.When(e.Time)
		}
		row := cells(text.OrDash(at), text.DeviceOf(e.Event, list), fmt.Sprint(e.Kind, " ", e.Code), strconv.Itoa(e.Count), string(e.Action), text.OrDash(e.Hit()))
		if e.State != health.Healthy {
			row[2].style = stateStyles[e.State]
		}
		if rows = append(rows, row); !slices.Contains(meanings, e.Meaning) {
			meanings = append(meanings, e.Meaning)
		}
	}
	p.table([]string{"TIME", "GPU", "EVENT", "N", "ACTION", "HIT"}, rows, 5)
	p.blank()
	for _, meaning := range meanings {
		p.line(plain, "%s", meaning)
	}
}
