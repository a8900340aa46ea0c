package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/diagnose"
	"github.com/gputl/gputl/internal/render/text"
)

// printNodes prints a table of the nodes, and then all about each that is not healthy.
func printNodes(p *printer, r *diagnose.Result) {
	printNodeTable(p, r)
	var healthy []*diagnose.Result
	for _, node := range r.Nodes {
		if node.Node.State == health.Healthy {
			healthy = append(healthy, node)
			continue
		}
		p.blank()
		p.line(bold, "=== %s ===", node.Hostname)
		printDiagnosis(p, node)
	}
	// The other findings are those of the nodes, which have been printed.
	var ofFiles api.GPUList
	ofFiles.Node.Findings = slices.DeleteFunc(slices.Clone(r.Node.Findings), func(f health.Finding) bool {
		return slices.ContainsFunc(r.Nodes, func(node *diagnose.Result) bool { return strings.HasPrefix(f.Message, node.Hostname+": ") })
	})
	advisor{printer: p}.printAll(ofFiles)
	printNotes(p, slices.Concat(r.Notes, sharedNotes(healthy)))
}

func printNodeTable(p *printer, r *diagnose.Result) {
	const maxHealthyRows = 20
	counts := map[health.State]int{}
	var rows [][]cell
	for _, node := range r.Nodes {
		counts[node.Node.State]++
		if counts[health.Healthy] > maxHealthyRows {
			continue
		}
		findings := slices.Clone(node.Node.Findings)
		for _, g := range text.WorstFirst(node.GPUList) {
			findings = append(findings, g.Health.Findings...)
		}
		findings = slices.CompactFunc(findings, func(a, b health.Finding) bool { return a.Reason == b.Reason })
		row := cells(node.Hostname, strconv.Itoa(len(node.GPUs)), "", string(node.Node.Action), text.OrDash(reasons(findings)))
		row[2] = stateCell(node.Node.State)
		rows = append(rows, row)
	}
	what := "Nodes"
	if slices.ContainsFunc(r.Nodes, func(node *diagnose.Result) bool { return strings.ContainsAny(node.Hostname, "[,") }) {
		what = "Nodes and groups of nodes"
	}
	p.line(stateStyles[r.Node.State], "%s: %s", what, text.Counts(counts))
	p.section([]string{"NODE", "GPUS", "STATE", "ACTION", "REASON"}, rows, 4)
	if more := len(r.Nodes) - len(rows); more > 0 {
		p.line(dim, "Healthy nodes that are not shown: %d. -o json has them all.", more)
	}
}

// sharedNotes returns the notes of some nodes, each once, with the nodes that have it.
func sharedNotes(nodes []*diagnose.Result) (notes []string) {
	const maxNotes = 20
	hosts := map[string][]string{}
	for _, node := range nodes {
		for _, note := range node.Notes {
			if hosts[note] == nil && len(notes) < maxNotes {
				notes = append(notes, note)
			}
			hosts[note] = append(hosts[note], node.Hostname)
		}
	}
	for i, note := range notes {
		names := hosts[note]
		if len(names) > 3 {
			names = append(names[:2], fmt.Sprint(len(names)-2, " more"))
		}
		notes[i] = fmt.Sprintf("On %s: %s", strings.Join(names, ", "), note)
	}
	return notes
}
