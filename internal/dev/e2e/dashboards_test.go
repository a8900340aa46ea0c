package e2e

import (
	"encoding/json"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

type dashboard struct {
	name       string
	UID        string
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []panel
}

type panel struct {
	Title, Description string
	Datasource         struct{ UID string }
	FieldConfig        struct{ Defaults struct{ Unit string } }
	Targets            []target
	Transformations    []struct {
		Options struct{ Include struct{ Names []string } }
	}
}

type target struct {
	Expr, LegendFormat string
	Range              bool
}

func dashboards() (all []dashboard) {
	for _, path := range Must(filepath.Glob("../../../dashboards/*.json")) {
		d := dashboard{name: strings.TrimSuffix(filepath.Base(path), ".json")}
		Check(json.Unmarshal([]byte(shipped("dashboards/"+d.name+".json")), &d))
		all = append(all, d)
	}
	return all
}

// fill does what Grafana would. Choices are pairs of a variable and its value; the others are at All.
func fill(expr string, choices ...string) string {
	return strings.NewReplacer(append(choices, "$instance", "h100-0", "$__rate_interval", "1m", "$__range_s", "3600",
		"$model", ".*", "$gpu", ".*", "$namespace", ".*", "$account", ".*", "$user", ".*")...).Replace(expr)
}

// ask returns the labels of each series of a panel's query.
func (p prometheus) ask(t testing.TB, q target, span time.Duration) (labels []model.Metric) {
	t.Helper()
	if !q.Range {
		for _, s := range p.vector(t, fill(q.Expr)) {
			labels = append(labels, s.Metric)
		}
		return labels
	}
	result, _, _, err := p.QueryRange(t.Context(), fill(q.Expr), v1.Range{Start: time.Now().Add(-span), End: time.Now(), Step: span / 60})
	if err != nil {
		t.Fatalf("%s: %v", q.Expr, err)
	}
	for _, s := range result.(model.Matrix) {
		labels = append(labels, s.Metric)
	}
	return labels
}

func near(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got-want) <= share*want+1e-9) {
		t.Errorf("%s = %g, want %g", what, got, want)
	}
}

var (
	labelValues = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	legendLabel = regexp.MustCompile(`{{(\w+)}}`)
)

func testDashboards(t *testing.T, p prometheus) {
	exprs := map[string]string{}
	for _, d := range dashboards() {
		Equal(t, "uid", d.UID, "gputl-"+d.name)
		for _, v := range d.Templating.List {
			if v.Type == "query" {
				m := labelValues.FindStringSubmatch(fill(v.Query))
				Equal(t, d.name+": variable "+v.Name+" has values", len(p.vector(t, "group by ("+m[2]+") ("+m[1]+") unless vector(0)")) > 0, true)
			}
		}
		for _, panel := range d.Panels {
			name := d.name + "/" + panel.Title
			exprs[name] = panel.Targets[0].Expr
			Equal(t, name+" has a description, a unit and the data source",
				panel.Description != "" && panel.FieldConfig.Defaults.Unit != "" && panel.Datasource.UID == "${datasource}", true)
			checkPanel(t, p, name, panel)
		}
	}

	const gib = 1 << 30
	want := func(name string, value, share float64, choices ...string) {
		t.Helper()
		sum := 0.0
		for _, s := range p.vector(t, fill(exprs[name], choices...)) {
			sum += float64(s.Value)
		}
		near(t, name+strings.Join(choices, " "), sum, value, share)
	}
	for name, value := range map[string]float64{
		"fleet/GPUs": 26, "fleet/Healthy": 24, "fleet/Degraded": 1, "fleet/Unhealthy": 1, "fleet/Unknown": 0, "fleet/Unhealthy nodes": 1, "fleet/Exporters down": 1, "fleet/Simulated nodes": 5,
		"node/GPUs that answer": 8, "node/Not healthy": 2, "node/Allocated": 5,
		"workloads/Workloads": 5, "workloads/GPUs held": 11, "workloads/Held but idle": 3, "workloads/Held, by namespace": 6, "workloads/Held, by account": 5,
		"workloads/Idle, by namespace": 2, "workloads/Idle, by user": 1,
	} {
		want(name, value, 0)
	}
	want("workloads/GPUs held", 4, 0, "$account", "physics")
	want("workloads/Held but idle", 2, 0, "$namespace", "ml")
	for _, d := range []string{"assessment", "assessment-dcgm"} {
		for title, value := range map[string]float64{"Total GPUs": 26, "Allocated GPUs": 11, "Allocation": 11.0 / 26, "Running GPU pods": 3, "Pending GPU pods": 3} {
			want(d+"/"+title, value, 0)
		}
		want(d+"/Total GPUs", 8, 0, "$model", ".*T4")
		want(d+"/Allocated GPUs", 0, 0, "$model", "none")
		want(d+"/Average utilisation", (4*0.9+3*0.4)/24, 0.05)
		want(d+"/Average utilisation", 3*0.4/8, 0.05, "$model", ".*T4")
		want(d+"/Memory capacity", (16*80+8*16)*gib, 0.001, "$model", ".*(H100|T4).*")
		// A busy GPU of the simulator fills 0.3 of its memory, and 0.6 more at full utilisation.
		want(d+"/Memory in use", 4*(0.3+0.6*0.9)/16, 0.03, "$model", ".*H100.*")
	}
}

// checkPanel wants a result, with each label that the panel shows.
func checkPanel(t *testing.T, p prometheus, name string, panel panel) {
	for _, q := range panel.Targets {
		series := p.ask(t, q, 20*time.Second)
		Equal(t, name+" has a result", len(series) > 0, true)
		var shown []string
		for _, m := range legendLabel.FindAllStringSubmatch(q.LegendFormat, -1) {
			shown = append(shown, m[1])
		}
		for _, transformation := range panel.Transformations {
			shown = append(shown, transformation.Options.Include.Names...)
		}
		for _, label := range shown {
			// The node that is looked at has no slices and no pods.
			optional := label == "Value" || strings.HasPrefix(name, "node/") && (label == "gpu_instance" || strings.HasPrefix(label, "workload_"))
			Equal(t, name+" has the label "+label, optional || slices.ContainsFunc(series, func(m model.Metric) bool { return m[model.LabelName(label)] != "" }), true)
		}
	}
}
