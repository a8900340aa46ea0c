// Package dashboards describes the Grafana dashboards. Its test writes dashboards/*.json when run by `make docs`.
package dashboards

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// A board is a dashboard. Its panels fill rows of 24 columns, in order.
type board struct {
	name, title, about string
	from               string
	variables          []variable
	panels             []panel
}

// A variable picks values of a label.
type variable struct {
	name, title, query string
	// single makes it pick exactly one.
	single bool
}

// clusterPoints bounds a chart of the whole cluster, since Prometheus reads every GPU for each point.
const clusterPoints = 60

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

// Files returns the JSON of each dashboard by the name of its file.
func Files() (map[string]string, error) {
	files := map[string]string{}
	for _, b := range []board{fleet(), node(), workloads(), assessment(gputlMetrics), assessment(dcgmMetrics)} {
		built, err := b.build()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.name, err)
		}
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(built); err != nil {
			return nil, err
		}
		files[b.name+".json"] = text.String()
	}
	return files, nil
}

func (b board) build() (dashboard.Dashboard, error) { //nolint:staticcheck // Only this schema imports into every Grafana.
	d := dashboard.NewDashboardBuilder(b.title). //nolint:staticcheck // Only Grafana 12 and later import the schema that follows this one.
							Uid("gputl-"+b.name).Description(b.about).Tags([]string{"gputl"}).
							Time(b.from, "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair).
							Link(dashboard.NewDashboardLinkBuilder("GPU dashboards").Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{"gputl"}).KeepTime(true)).
							WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	for _, v := range b.variables {
		d.WithVariable(v.builder())
	}
	for i, p := range b.panels {
		built := p.builder(uint32(i + 1))
		if p.kind == chart && b.name != "node" {
			built.MaxDataPoints(clusterPoints)
		}
		d.WithPanel(built)
	}
	built, err := d.Build()
	for i := range built.Links {
		built.Links[i].Placement = nil // The builder would hide them in a menu.
	}
	return built, err
}

func (v variable) builder() *dashboard.QueryVariableBuilder {
	b := dashboard.NewQueryVariableBuilder(v.name).Label(v.title).Datasource(datasource).
		Query(dashboard.StringOrMap{String: &v.query}).Definition(v.query).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
	if v.single {
		return b
	}
	return b.Multi(true).IncludeAll(true).AllValue(".*").Current(dashboard.VariableOption{
		Text: dashboard.StringOrArrayOfString{String: new("All")}, Value: dashboard.StringOrArrayOfString{String: new("$__all")},
	})
}

var modelVariable = variable{name: "model", title: "GPU model", query: "label_values(gpu_info, model)"}

// ofModel keeps the series of the GPUs that modelVariable picks.
func ofModel(expr string) string {
	return "(" + expr + ` and on (uuid) gpu_info{model=~"$model"})`
}

// orZero makes a count of nothing 0.
func orZero(expr string) string { return expr + " or vector(0)" }
