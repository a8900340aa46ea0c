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

// printDiagnosedNodes prints a table of the nodes, and then the full diagnosis of each node that is not healthy.
func printDiagnosedNodes(p *printer, result *diagnose.Result) {
	printNodeTable(p, result)
	var healthy []*diagnose.Result
	for _, node := range result.Nodes {
		if node.Node.State == health.Healthy {
			healthy = append(healthy, node)
			continue
		}
		p.blank()
		p.line(bold, "=== %s ===", node.Hostname)
		printDiagnosis(p, node)
	}
	var rest api.GPUList
	rest.Node.Findings = findingsOfNoNode(result)
	findingPrinter{printer: p}.printAll(rest)
	printDiagnosisNotes(p, slices.Concat(result.Notes, sharedNotes(healthy)))
}

// findingsOfNoNode returns the findings about the input files themselves. The overall verdict also repeats the
// findings of the nodes, each with its host name in front.
func findingsOfNoNode(result *diagnose.Result) []health.Finding {
	var findings []health.Finding
	for _, finding := range result.Node.Findings {
		namesANode := slices.ContainsFunc(result.Nodes, func(node *diagnose.Result) bool {
			return strings.HasPrefix(finding.Message, node.Hostname+": ")
		})
		if !namesANode {
			findings = append(findings, finding)
		}
	}
	return findings
}

// printNodeTable prints a row for each node. The healthy nodes come last in the result, and only the first get a row.
func printNodeTable(p *printer, result *diagnose.Result) {
	const maxHealthyRows = 20
	subject := "Nodes"
	counts := map[health.State]int{}
	var rows [][]cell
	for _, node := range result.Nodes {
		// Tools such as dshbak put one heading, like n[1-4], over the nodes whose output is the same.
		if strings.ContainsAny(node.Hostname, "[,") {
			subject = "Nodes and groups of nodes"
		}
		counts[node.Node.State]++
		if counts[health.Healthy] <= maxHealthyRows {
			rows = append(rows, diagnosedNodeRow(node))
		}
	}
	p.line(stateStyles[result.Node.State], "%s: %s", subject, text.Counts(counts))
	p.section([]string{"NODE", "GPUS", "STATE", "ACTION", "REASON"}, rows, 4)
	if notShown := len(result.Nodes) - len(rows); notShown > 0 {
		p.line(dim, "Healthy nodes that are not shown: %d. -o json has them all.", notShown)
	}
}

func diagnosedNodeRow(node *diagnose.Result) []cell {
	findings := slices.Clone(node.Node.Findings)
	for _, g := range text.WorstFirst(node.GPUList) {
		findings = append(findings, g.Health.Findings...)
	}
	findings = slices.CompactFunc(findings, func(a, b health.Finding) bool { return a.Reason == b.Reason })
	return []cell{
		{text: node.Hostname},
		{text: strconv.Itoa(len(node.GPUs))},
		stateCell(node.Node.State),
		{text: string(node.Node.Action)},
		cellOrDash(joinReasons(findings)),
	}
}

// sharedNotes returns the notes of some nodes. Each note comes once, and names the nodes that have it.
func sharedNotes(nodes []*diagnose.Result) []string {
	const maxNotes = 20
	var notes []string
	hostsByNote := map[string][]string{}
	for _, node := range nodes {
		for _, note := range node.Notes {
			isNew := hostsByNote[note] == nil
			if isNew && len(notes) < maxNotes {
				notes = append(notes, note)
			}
			hostsByNote[note] = append(hostsByNote[note], node.Hostname)
		}
	}
	for i, note := range notes {
		notes[i] = fmt.Sprintf("On %s: %s", shortHostList(hostsByNote[note]), note)
	}
	return notes
}

func shortHostList(hosts []string) string {
	if len(hosts) <= 3 {
		return strings.Join(hosts, ", ")
	}
	return fmt.Sprintf("%s, %s, %d more", hosts[0], hosts[1], len(hosts)-2)
}
