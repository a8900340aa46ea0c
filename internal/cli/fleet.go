package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/fleet"
	"github.com/gputl/gputl/internal/fleet/promquery"
	"github.com/gputl/gputl/internal/render/text"
)

func declareFleet(d declarer) {
	cmd := d.command(cluster, "fleet", "Show what is broken in the whole cluster, where, and what to do.",
		"fleet --prometheus http://prometheus:9090", "fleet --prometheus https://mimir/prometheus --tenant gpus -o json")
	limit := cmd.Flag("limit", "How many problems to list. 0 is all, as in JSON.").Short('n').Default("50").Uint()
	d.queries(cmd, "30s", func(e *env, c *promquery.Client) error {
		report, err := fleet.Get(e.ctx, c)
		if err != nil {
			return err
		}
		return e.report(report, func(p *printer) { printFleet(p, report, int(*limit)) })
	})
}

func printFleet(p *printer, r *fleet.Report, limit int) {
	if r.SimulatedNodes > 0 {
		p.line(yellow, "Simulated nodes: %d.", r.SimulatedNodes)
	}
	p.line(plain, "Nodes: %s", text.Counts(r.Nodes))
	p.line(plain, "GPUs: %s", cmp.Or(text.Counts(r.GPUs), "none can be seen"))
	if len(r.PausedNodes) > 0 {
		p.wrap("", cell{"Paused, and counted as they last were: " + someOf(r.PausedNodes), yellow})
	}
	if len(r.Problems) == 0 {
		if len(r.PausedNodes) == 0 {
			p.line(green, "Nothing is wrong.")
		}
		return
	}
	shown := r.Problems[:min(len(r.Problems), cmp.Or(limit, len(r.Problems)))]
	var rows [][]cell
	var steps [][2]string
	var unseen []string
	for _, problem := range shown {
		if problem.LastKnown && !slices.Contains(unseen, problem.Node) {
			unseen = append(unseen, problem.Node)
		}
		var holders []string
		for _, h := range problem.Workloads {
			holders = append(holders, text.Holder(h))
		}
		row := cells(problem.Node, cmp.Or(problem.Index.String(), problem.PCIBusID, "-"), "", problem.Reason, string(problem.Action), text.OrDash(strings.Join(holders, ", ")))
		row[2] = stateCell(problem.State)
		if rows = append(rows, row); !slices.Contains(steps, stepFor(problem)) {
			steps = append(steps, stepFor(problem))
		}
	}
	p.section([]string{"NODE", "GPU", "STATE", "REASON", "ACTION", "HELD BY"}, rows, 5, 3, 0)
	if len(unseen) > 0 {
		p.wrap("", cell{"Last known findings, of nodes that cannot be scraped: " + someOf(unseen), dim})
	}
	if more := len(r.Problems) - len(shown); more > 0 {
		p.line(dim, "There are %d more; raise --limit.", more)
	}
	p.blank()
	for _, step := range steps {
		p.wrap(fmt.Sprintf("%-18s", step[0]+": "), cell{text: step[1]})
	}
	p.blank()
	p.line(dim, "gputl --server NODE:PORT health has the evidence.")
}

func someOf(nodes []string) string {
	const most = 10
	if len(nodes) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(nodes[:most], ", "), len(nodes)-most)
	}
	return strings.Join(nodes, ", ")
}

// stepFor returns what to do, and the word in the table that it is for.
func stepFor(p fleet.Problem) [2]string {
	switch p.Check {
	case fleet.CheckExporter:
		return [2]string{p.Reason, "Check that the node is up, and that gputld runs there."}
	case fleet.CheckSlurm:
		return [2]string{p.Reason, "Jobs still start there. Drain the node by hand, or find what has made so many unhealthy."}
	}
	finding := health.Finding{Check: p.Check, Reason: p.Reason}
	step, _ := text.NextStep(health.Verdict{Action: p.Action, Findings: []health.Finding{finding}}, nil, nil)
	if p.Action == health.None || p.Action == health.InspectHardware || p.Check == "fabric" || p.Check == "license" {
		return [2]string{p.Reason, strings.Replace(step, "See to what is named above.", "The node's own message says what to do.", 1)}
	}
	return [2]string{string(p.Action), step}
}
