package health

import (
	"maps"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/internal/base/series"
	"github.com/gputl/gputl/internal/base/store"
)

type metrics struct {
	gpu, node                             verdictFamilies
	judged, failures, storeUp, storeError *series.Family
	// states holds the label of each of the states.
	states []series.Labels
}

type verdictFamilies struct{ state, finding, shadow *series.Family }

func newMetrics() metrics {
	about := []string{"check", "state", "action", "reason"}
	m := metrics{
		gpu: verdictFamilies{
			series.NewGPUFamily("gpu_health_state", "1 for the state that the GPU is in, and 0 for the others.", "state"),
			series.NewGPUFamily("gpu_health_finding", "Something that is wrong with the GPU, and what to do about it.", about...),
			series.NewGPUFamily("gpu_health_shadow_finding", "A finding of a check that policy has put in the shadow. It leaves the verdict alone.", about...),
		},
		node: verdictFamilies{
			series.NewFamily("gpu_node_health_state", "1 for the worst state of the node and its GPUs, and 0 for the others.", "state"),
			series.NewFamily("gpu_node_health_finding", "Something that is wrong, but with no one GPU.", about...),
			series.NewFamily("gpu_node_health_shadow_finding", "The same, of a check in the shadow.", about...),
		},
		judged:     series.NewFamily("gpu_health_last_check_timestamp_seconds", "When the verdicts were made."),
		failures:   series.NewFamily("gpu_health_check_errors_total", "Times that a check has itself failed.", "check"),
		storeUp:    series.NewFamily("gpu_health_store_up", "Whether findings are being stored. Absent if there is no state file."),
		storeError: series.NewFamily("gpu_health_store_error", "Why they are not, in the label: corrupt, newer_version, locked, disk_full, no_permission, timeout or other.", "reason"),
	}
	for _, s := range states {
		m.states = append(m.states, series.Pairs("state", string(s)))
	}
	return m
}

// Describe implements prometheus.Collector.
func (m *Monitor) Describe(out chan<- *prometheus.Desc) {
	f := &m.metrics
	series.Describe(out, f.gpu.state, f.gpu.finding, f.gpu.shadow, f.node.state, f.node.finding, f.node.shadow, f.judged, f.failures, f.storeUp, f.storeError)
}

// Collect implements prometheus.Collector. It shows the last judgement, and waits for nothing.
func (m *Monitor) Collect(out chan<- prometheus.Metric) {
	f, w, report := &m.metrics, series.NewWriter(out), m.Report()
	f.verdict(w, f.node, report.Node, nil)
	for i := range report.Snapshot.GPUs {
		g := &report.Snapshot.GPUs[i]
		f.verdict(w, f.gpu, report.GPUs[g.UUID], series.Of(&g.Device))
	}
	w.Add(f.judged, float64(report.Time.UnixMilli())/1e3)
	if failures := m.failures.Load(); failures != nil {
		for check, n := range *failures {
			w.Add(f.failures, float64(n), series.Pairs("check", check))
		}
	}
	if m.keeper != nil {
		err := m.keeper.err()
		if w.AddFlag(f.storeUp, err == nil); err != nil {
			w.Add(f.storeError, 1, series.Pairs("reason", store.Reason(err)))
		}
	}
}

func (f *metrics) verdict(w *series.Writer, of verdictFamilies, v Verdict, labels series.Labels) {
	for i, s := range states {
		w.AddFlag(of.state, v.State == s, labels, f.states[i])
	}
	addFindings(w, of.finding, v.Findings, labels)
	addFindings(w, of.shadow, v.Shadow, labels)
}

func addFindings(w *series.Writer, finding *series.Family, findings []Finding, labels series.Labels) {
	// Two GPUs that only the log knows can give the node the same finding.
	seen := map[[4]string]bool{}
	for _, found := range findings {
		key := [4]string{found.Check, string(found.State), string(found.Action), strings.ToValidUTF8(found.Reason, "\uFFFD")}
		if !seen[key] {
			seen[key] = true
			w.Add(finding, 1, labels, series.Pairs("check", key[0], "state", key[1], "action", key[2], "reason", key[3]))
		}
	}
}

// noteFailures copies the counts, so that a scrape never waits for a check.
func (m *Monitor) noteFailures() {
	if len(m.evaluator.failures) > 0 {
		m.failures.Store(new(maps.Clone(m.evaluator.failures)))
	}
}
