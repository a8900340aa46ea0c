package dashboards

import (
	"slices"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
)

// Grafana's names for kinds of panel.
const (
	stat  = "stat"
	gauge = "gauge"
	chart = "timeseries"
	bars  = "bargauge"
	table = "table"
)

// Grafana's names for units.
const (
	count   = "short"
	ratio   = "percentunit"
	size    = "bytes"
	speed   = "Bps"
	celsius = "celsius"
	watts   = "watt"
	hertz   = "hertz"
)

type panel struct {
	kind, title, about, unit string
	width                    uint32
	queries                  []query
	colours                  colours
	stacked                  bool
	// columns are the labels that a table shows. Its value is shown under the query's legend, if that is set.
	columns []string
	// empty is said in place of "No data".
	empty string
}

type query struct{ legend, expr string }

func one(legend, expr string) []query { return []query{{legend, expr}} }

// colours has the colour of the lowest values first, and then each next with where it begins.
type colours []dashboard.Threshold

func anyIs(colour string) colours { return colours{{Color: "green"}, {Value: new(1.0), Color: colour}} }

var moreIsBetter = colours{{Color: "red"}, {Value: new(0.5), Color: "yellow"}, {Value: new(0.8), Color: "green"}}

func (p panel) builder(id uint32) *dashboard.PanelBuilder {
	b := dashboard.NewPanelBuilder().Id(id).Type(p.kind).Title(p.title).Description(p.about).Datasource(datasource).Unit(p.unit).Span(p.width).Height(8)
	for i, q := range p.queries {
		target := prometheus.NewDataqueryBuilder().Datasource(datasource).RefId(string(rune('A' + i))).Expr(q.expr).LegendFormat(q.legend).Instant()
		switch p.kind {
		case chart:
			target.Range()
		case table:
			target.Format(prometheus.PromQueryFormatTable)
		}
		b.WithTarget(target)
	}
	if p.empty != "" {
		b.NoValue(p.empty)
	}
	if p.unit != celsius {
		b.Min(0)
	}
	if p.unit == ratio {
		b.Max(1)
	}
	if p.colours == nil {
		p.colours = colours{{Color: "blue"}}
	}
	b.Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(p.colours)).
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdThresholds))

	last := common.ReduceDataOptions{Calcs: []string{"lastNotNull"}}
	switch p.kind {
	case stat:
		b.Height(4).Options(object{"reduceOptions": last, "colorMode": "value", "graphMode": "none", "textMode": "auto"})
	case gauge:
		b.Options(object{"reduceOptions": last, "showThresholdMarkers": true})
	case bars:
		b.Options(object{"reduceOptions": last, "orientation": "horizontal", "displayMode": "basic"}).DisplayName("${__series.name}")
	case chart:
		p.asChart(b)
	case table:
		p.asTable(b)
	}
	return b
}

type object = map[string]any

var stateColours = [][2]string{{"healthy", "green"}, {"degraded", "yellow"}, {"unknown", "purple"}, {"unhealthy", "red"}}

func (p panel) asChart(b *dashboard.PanelBuilder) {
	custom := object{"drawStyle": "line", "lineWidth": 1, "showPoints": "never", "fillOpacity": 0}
	if p.stacked {
		custom["stacking"], custom["fillOpacity"] = object{"mode": "normal", "group": "A"}, 40
	}
	b.Custom(custom).ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdPaletteClassic)).
		Options(object{"legend": object{"showLegend": true, "displayMode": "list", "placement": "bottom"}, "tooltip": object{"mode": "multi", "sort": "desc"}})
	for _, state := range stateColours {
		if p.queries[0].legend == "{{state}}" {
			b.OverrideByName(state[0], []dashboard.DynamicConfigValue{{Id: "color", Value: object{"mode": "fixed", "fixedColor": state[1]}}})
		}
	}
}

var headings = map[string]string{
	"instance": "Node", "gpu": "GPU", "uuid": "UUID", "pci_bus_id": "PCI address", "gpu_instance": "Slice", "vbios_version": "VBIOS",
	"workload_namespace": "Namespace", "workload_pod": "Pod", "slurm_job": "Job",
}

func (p panel) asTable(b *dashboard.PanelBuilder) {
	shown, order, names := slices.Clone(p.columns), object{}, object{}
	for _, label := range shown {
		if names[label] = headings[label]; names[label] == "" {
			names[label] = strings.ToUpper(label[:1]) + label[1:]
		}
	}
	first := object{"displayName": names[shown[0]]}
	if legend := p.queries[0].legend; legend != "" {
		shown, names["Value"], first = append(shown, "Value"), legend, object{"displayName": legend, "desc": true}
	}
	for i, label := range shown {
		order[label] = i
	}
	b.Custom(object{"filterable": true}).Options(object{"showHeader": true, "sortBy": []object{first}}).
		WithTransformation(dashboard.DataTransformerConfig{Id: "filterFieldsByName", Options: object{"include": object{"names": shown}}}).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: object{"indexByName": order, "renameByName": names}})
	for _, label := range p.columns {
		b.OverrideByName(names[label].(string), columnStyle(label))
	}
}

func columnStyle(label string) []dashboard.DynamicConfigValue {
	// With a numeric unit, job 123456 would read "123 K".
	style := []dashboard.DynamicConfigValue{{Id: "unit", Value: "string"}}
	switch label {
	case "instance":
		const url = "/d/gputl-node?${datasource:queryparam}&var-instance=${__value.raw:percentencode}&${__url_time_range}"
		style = append(style, dashboard.DynamicConfigValue{Id: "links", Value: []object{{"title": "Open this node", "url": url}}})
	case "state":
		options := object{}
		for i, state := range stateColours {
			options[state[0]] = object{"color": state[1], "index": i}
		}
		style = append(style, dashboard.DynamicConfigValue{Id: "mappings", Value: []object{{"type": "value", "options": options}}},
			dashboard.DynamicConfigValue{Id: "custom.cellOptions", Value: object{"type": "color-text"}})
	}
	return style
}
