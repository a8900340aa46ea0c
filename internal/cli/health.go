package cli

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
)

func declareHealth(d declarer) {
	d.asks(d.Command("health", "Show each GPU's verdict, and what to do about it."), func(e *env, c *api.Client) error {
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
	p.line(stateStyles[list.Node.State], "%s", summary(list))
	var rows [][]cell
	for _, g := range worstFirst(list) {
		row := cells(name(g), orDash(shortModel(g.Model)), "", string(g.Health.Action), orDash(reasons(g.Health.Findings)))
		row[2] = stateCell(g.Health.State)
		rows = append(rows, row)
	}
	if len(rows) > 0 {
		p.blank()
		p.table([]string{"GPU", "MODEL", "STATE", "ACTION", "REASON"}, rows, 4, 1)
	}
}

func reasons(findings []health.Finding) string {
	var all []string
	for _, f := range findings {
		all = append(all, f.Reason)
	}
	return strings.Join(all, ",")
}

func declareCheck(d declarer) {
	d.does(d.Command("check", "For scripts: print one line, and exit 0 if healthy or degraded, 1 if unhealthy, 2 if that cannot be told."), func(e *env) error {
		c, err := e.client()
		if err != nil {
			return exit{2, err}
		}
		list, err := c.GPUs(e.ctx)
		if err != nil {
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
	for _, g := range worstFirst(list) {
		if list.Driver.Error == nil || g.Health.State != health.Unknown {
			add("GPU "+name(g), g.Health.Findings)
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
	return join(": ", string(list.Node.State), strings.Join(parts, "; "))
}

func declareChecks(d declarer) {
	d.asks(d.Command("health-checks", "List the checks, with their thresholds and the reason for each."), func(e *env, c *api.Client) error {
		var list api.CheckList
		if err := c.Get(e.ctx, "healthchecks", &list); err != nil {
			return err
		}
		return e.report(list, func(p *printer) {
			for i, check := range list.Checks {
				if i > 0 {
					p.blank()
				}
				p.line(bold, "%s", check.Name)
				p.wrap("  ", cell{text: check.Description})
				for _, setting := range slices.Sorted(maps.Keys(check.Settings)) {
					p.wrap("  ", cell{text: setting + " = " + plainNumber(check.Settings[setting])})
					p.wrap("      ", cell{check.Reasons[setting], dim})
				}
			}
		})
	})
}
