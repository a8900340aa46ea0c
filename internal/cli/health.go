package cli

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

func declareHealth(d declarer) {
	d.asks(d.command(look, "health", "Show each GPU's verdict, and what to do about it.",
		"health", "health -o json", "--server https://node7:9090 --tls.ca-file ca.pem health"), func(e *env, c *api.Client) error {
		list, err := c.GPUs(e.ctx)
		if err != nil {
			return err
		}
		return e.report(list, func(p *printer) {
			printWarnings(p, list)
			printVerdicts(p, list)
			advisor{p, &list.Driver}.printAll(list)
		})
	})
}

func printVerdicts(p *printer, list api.GPUList) {
	p.line(stateStyles[list.Node.State], "%s", text.Summary(list))
	var rows [][]cell
	for _, g := range text.WorstFirst(list) {
		row := cells(text.Name(g), text.OrDash(text.ShortModel(g.Model)), "", string(g.Health.Action), text.OrDash(reasons(g.Health.Findings)))
		row[2] = stateCell(g.Health.State)
		rows = append(rows, row)
	}
	p.section([]string{"GPU", "MODEL", "STATE", "ACTION", "REASON"}, rows, 4, 1)
}

func reasons(findings []health.Finding) string {
	var all []string
	for _, f := range findings {
		all = append(all, f.Reason)
	}
	return strings.Join(all, ",")
}

func declareCheck(d declarer) {
	d.does(d.command(look, "check", "For scripts: print one line, and exit 0 if healthy or degraded, 1 if unhealthy, 2 if that cannot be told.",
		"check || echo not fit for work"), func(e *env) error {
		var list api.GPUList
		c, err := e.client()
		if err == nil {
			list, err = c.GPUs(e.ctx)
		}
		if err != nil {
			if e.format == "text" { // node-problem-detector keeps only this line.
				e.out.write("unknown: no answer from gputld\n")
			}
			return exit{2, err}
		}
		err = e.report(list, func(p *printer) { p.write(safe(oneLine(list)) + "\n") })
		return cmp.Or(exitFor(list.Node.State), err)
	})
}

// oneLine starts with what matters most, since NHC and node-problem-detector keep only the start.
func oneLine(list api.GPUList) string {
	var parts []string
	add := func(of string, findings []health.Finding) {
		if len(findings) > 0 {
			parts = append(parts, of+" "+reasons(findings)+" ("+string(findings[0].Action)+")")
		}
	}
	for _, g := range text.WorstFirst(list) {
		if list.Driver.Error == nil || g.Health.State != health.Unknown {
			add("GPU "+text.Name(g), g.Health.Findings)
		}
	}
	add("node", list.Node.Findings)
	if list.Driver.Paused {
		parts = append(parts, "paused")
	}
	if list.StoreError != "" {
		parts = append(parts, "findings are not stored")
	}
	if list.Driver.Source == "sim" {
		parts = append(parts, "simulated")
	}
	return text.Join(": ", string(list.Node.State), strings.Join(parts, "; "))
}

func declareChecks(d declarer) {
	d.asks(d.command(look, "health-checks", "List the checks, with their thresholds and the reason for each.",
		"health-checks"), func(e *env, c *api.Client) error {
		var list api.CheckList
		if err := c.Get(e.ctx, "healthchecks", &list); err != nil {
			return err
		}
		return e.report(list, func(p *printer) {
			for i, check := range list.Checks {
				if i > 0 {
					p.blank()
				}
				switch {
				case !check.Enabled:
					p.line(bold, "%s (turned off by policy)", check.Name)
				case check.Shadow:
					p.line(bold, "%s (in the shadow, so it changes no verdict)", check.Name)
				default:
					p.line(bold, "%s", check.Name)
				}
				p.wrap("  ", cell{text: check.Description})
				for _, setting := range slices.Sorted(maps.Keys(check.Settings)) {
					p.wrap("  ", cell{text: setting + " = " + strconv.FormatFloat(check.Settings[setting], 'f', -1, 64)})
					p.wrap("      ", cell{check.Rationale[setting], dim})
				}
			}
		})
	})
}
