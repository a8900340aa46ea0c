//go:build linux

package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/kmsg"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/collector/workload"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/base/kernlog"
	"github.com/gputl/gputl/internal/daemon/httpapi"
	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/policy"
	"github.com/gputl/gputl/registry"
)

const generated = "<!-- Written by `make docs`. Do not edit. -->\n\n"

func TestFlagsPage(t *testing.T) {
	page := generated + "# Flags of gputld\n\n" +
		"Each flag is also a variable: `--web.listen-address` is `GPUTLD_WEB_LISTEN_ADDRESS`. The flag wins.\n" +
		"A switch is turned off with `--no-`, as in `--no-collector.pcie`.\n\n| Flag | Default | |\n|---|---|---|\n"
	app, _ := newApp()
	for _, flag := range app.Model().Flags {
		if flag.Envar != "" {
			page += fmt.Sprintf("| `--%s` | %s | %s |\n", flag.Name, strings.Join(flag.Default, " "), flag.Help)
		}
	}
	Golden(t, "../../docs/flags.md", page)
}

var description = regexp.MustCompile(`fqName: "(\w+)", help: "(.*?)", .*variableLabels: \{(.*)\}\}`)

// metricRows returns a table's row for each metric of a collector.
func metricRows(c prometheus.Collector) (rows []string) {
	descs := make(chan *prometheus.Desc, 1000)
	c.Describe(descs)
	close(descs)
	for desc := range descs {
		m := description.FindStringSubmatch(desc.String())
		labels := strings.TrimPrefix(strings.TrimPrefix(m[3], "gpu,uuid"), ",")
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s |\n", m[1], strings.ReplaceAll(labels, ",", ", "), m[2]))
	}
	return rows
}

func TestMetricsPage(t *testing.T) {
	page := generated + "# Metrics\n\n" +
		"A series about one GPU has the labels `gpu` (its index) and `uuid`, and those listed here.\n" +
		"Names that end in `_total` are counters. A reading that a GPU does not give has no series.\n" +
		"[Reading GPUs](reading.md) has the values of the labels, and says how old a reading can be.\n"
	section := func(title, text string, rows []string) {
		page += fmt.Sprintf("\n## %s\n\n%s\n\n| Metric | Labels | |\n|---|---|---|\n%s", title, text, strings.Join(rows, ""))
	}
	always := metricRows(collector.New(nil, collector.WithOnlyGroups()))
	section("Presence", "Always on, as are `gputld_build_info` and the usual `go_*` and `process_*`.", always)
	for _, g := range collector.Groups() {
		flag := "`--no-collector." + g.Name + "` turns it off."
		if !g.Default {
			flag = "Off unless `--collector." + g.Name + "` is given."
		}
		rows := slices.DeleteFunc(metricRows(collector.New(nil, collector.WithOnlyGroups(g.Name))), func(row string) bool { return slices.Contains(always, row) })
		section(g.Name, strings.ToUpper(g.Help[:1])+g.Help[1:]+". "+flag, rows)
	}
	section("Verdicts", "Always on. See [Health](health.md).", metricRows(newMonitor(t)))
	section("Registry", "Always on. See [Names, pools and tags](registry.md).", metricRows(registry.New(nil)))
	section("Policy", "On with `--policy.dir`. See [Policy](policy.md).", metricRows(policy.NewEngine(t.TempDir())))
	section("Workloads", "Always on. See [Who holds each GPU](workloads.md).", metricRows(workload.NewTracker(nil)))
	section("Slurm", "There once a [hook](slurm.md) has run.", metricRows(httpapi.NewSlurmMetrics()))
	section("Kernel log", "On with `--kmsg.path`.", metricRows(kmsg.Follow("")))
	Golden(t, "../../docs/metrics.md", page)
}

func newMonitor(t *testing.T) *health.Monitor {
	sampler := gpu.NewSampler(Must(sim.NewSource()))
	m := Must(health.NewMonitor(sampler))
	t.Cleanup(func() {
		Check(m.Close())
		Check(sampler.Close())
	})
	return m
}

func TestChecksPage(t *testing.T) {
	page := generated + "# Checks\n\n[Health](health.md) says what each finds. A [policy](policy.md#tune) can change each setting, and `gputl health-checks` prints those in force.\n"
	for _, c := range health.BuiltInChecks() {
		page += fmt.Sprintf("\n## %s\n\n%s\n", c.Name, c.Description)
		for i, s := range c.Settings {
			if i == 0 {
				page += "\n| Setting | Default | Why |\n|---|---|---|\n"
			}
			page += fmt.Sprintf("| `%s` | %g | %s |\n", s.Name, s.Value, s.Rationale)
		}
	}
	Golden(t, "../../docs/checks.md", page)
}

func TestXidsPage(t *testing.T) {
	page := generated + "# Xids\n\nWhat one event with each code calls for. The classes follow NVIDIA's Xid catalogue of October 2025.\n" +
		"Codes 144 to 150 go by their sub-code and 154 by its text, which only the kernel log has.\n" +
		"An Xid 45 that says \"caused by previous Xid N\" also counts as N, if the log lacks that line.\n" +
		"A code that is not here is `degraded` for an hour.\n\n| State | Action | |\n|---|---|---|\n"
	for code := range 200 {
		if e := health.Explain(gpu.Event{Kind: gpu.EventXid, Code: code}); !strings.Contains(e.Meaning, "not known to use") {
			page += fmt.Sprintf("| %s | %s | %s |\n", e.State, e.Action, e.Meaning)
		}
	}
	Golden(t, "../../docs/xids.md", page)
}

func TestEvidencePage(t *testing.T) {
	page := generated + "# What a log can show\n\n" +
		"gputld and `gputl diagnose` share this table of the lines that have no [Xid](xids.md). Its findings are those of the check\n" +
		"`driver_log`. [Health](health.md#faults-with-no-xid) says how they are placed and how they end. A source is a file of NVIDIA's\n" +
		"open kernel modules unless it names something else. The wordings of closed programs are from public bug reports.\n\n" +
		"## Faults\n\nA reboot and `gputl clear` end each of them.\n\n" +
		"| Reason | State, action | Meaning | Also ends with | Source |\n|---|---|---|---|---|\n"
	harmless := "\n## Harmless lines\n\n| Meaning | Shows a working driver | Source |\n|---|---|---|\n"
	for _, row := range kernlog.Rows() {
		if row.IsFault() {
			page += fmt.Sprintf("| `%s` | %s, %s | %s | %s | %s |\n", row.Name, row.State, row.Action, row.Meaning, endingsOf(row), row.Source)
		} else {
			harmless += fmt.Sprintf("| %s | %s | %s |\n", row.Meaning, map[bool]string{true: "Yes", false: "No"}[row.ShowsWorking], row.Source)
		}
	}
	Golden(t, "../../docs/evidence.md", page+harmless)
}

func endingsOf(row *kernlog.Row) string {
	var words []string
	for _, ending := range []struct {
		kernlog.Ending
		words string
	}{
		{kernlog.OnReset, "a GPU reset"}, {kernlog.OnLoad, "a driver load"}, {kernlog.OnAnswer, "good readings"}, {kernlog.OnQuiet, "a quiet hour"},
	} {
		if row.Ends&ending.Ending != 0 {
			words = append(words, ending.words)
		}
	}
	if slices.ContainsFunc(kernlog.Rows(), func(other *kernlog.Row) bool { return slices.Contains(other.Resolves, row.Name) }) {
		words = append(words, "a line of success")
	}
	return strings.Join(words, ", ")
}
