package cli

import (
	"maps"
	"slices"
	"strconv"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

func declareHealth(d declarer) {
	cmd := d.command(inspect, "health", "Show each GPU's verdict, and what to do about it.",
		"health",
		"health -o json",
		"--server https://node7:9090 --tls.ca-file ca.pem health")
	d.asks(cmd, func(e *env, client *api.Client) error {
		list, err := client.GPUs(e.ctx)
		if err != nil {
			return err
		}
		return e.report(list, func(p *printer) {
			printWarnings(p, list)
			printVerdicts(p, list)
			findingPrinter{printer: p, live: &list.Driver}.printAll(list)
		})
	})
}

func printVerdicts(p *printer, list api.GPUList) {
	p.line(stateStyles[list.Node.State], "%s", text.Summary(list))
	var rows [][]cell
	for _, g := range text.WorstFirst(list) {
		rows = append(rows, []cell{
			{text: text.Name(g)},
			cellOrDash(text.ShortModel(g.Model)),
			stateCell(g.Health.State),
			{text: string(g.Health.Action)},
			cellOrDash(joinReasons(g.Health.Findings)),
		})
	}
	p.section([]string{"GPU", "MODEL", "STATE", "ACTION", "REASON"}, rows, 4, 1)
}

func declareHealthChecks(d declarer) {
	cmd := d.command(inspect, "health-checks", "List the health checks, with each threshold and its reason.",
		"health-checks")
	d.asks(cmd, func(e *env, client *api.Client) error {
		var list api.CheckList
		if err := client.Get(e.ctx, "healthchecks", &list); err != nil {
			return err
		}
		return e.report(list, func(p *printer) {
			for i, check := range list.Checks {
				if i > 0 {
					p.blank()
				}
				printHealthCheck(p, check)
			}
		})
	})
}

func printHealthCheck(p *printer, check api.Check) {
	switch {
	case !check.Enabled:
		p.line(bold, "%s (turned off by policy)", check.Name)
	case check.Shadow:
		p.line(bold, "%s (in shadow mode, so it changes no verdict)", check.Name)
	default:
		p.line(bold, "%s", check.Name)
	}
	p.wrap("  ", cell{text: check.Description})
	for _, setting := range slices.Sorted(maps.Keys(check.Settings)) {
		value := strconv.FormatFloat(check.Settings[setting], 'f', -1, 64)
		p.wrap("  ", cell{text: setting + " = " + value})
		p.wrap("      ", cell{text: check.Rationale[setting], style: dim})
	}
}
