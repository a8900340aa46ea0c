// Package page renders the status page. It is one document with no other
// request but its own refresh, so it works behind any path prefix.
package page

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"sync"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

var (
	//go:embed page.html
	markup string
	//go:embed style.css
	style string
	//go:embed refresh.js
	script string
)

// Style returns the style sheet.
func Style() template.CSS { return template.CSS(style) }

var parsed = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"style": Style, "script": func() template.JS { return template.JS(script) },
		"name": text.Name, "names": text.Names, "model": text.ShortModel, "deviceOf": text.DeviceOf, "dash": text.OrDash,
		"holder": text.Holder, "place": text.Place, "share": text.Share, "mib": text.MiB,
		"utc": func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	}).Parse(markup))
})

// securityPolicy lets nothing run or load but what is embedded here, whatever a name may hold.
var securityPolicy = "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; " +
	"style-src " + digest(style) + "; script-src " + digest(script)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

type content struct {
	List      api.GPUList
	Now       time.Time
	Summary   string
	Simulated bool
	Warnings  []string
	Problems  []problem
	Cards     []card
	Held      bool
	Events    []text.EventRun
}

// A problem is the findings of one GPU, or of the node.
type problem struct {
	Of string
	health.Verdict
	Step, Command string
}

type card struct {
	*api.GPU
	Meters  []meter
	Chart   []path
	Minutes int
}

type meter struct {
	Class, Label, Text string
	// Share is absent where there is nothing to measure against.
	Share gpu.Value
}

// Serve writes the page.
func Serve(w http.ResponseWriter, list api.GPUList, events []health.Event, trends *Trends) error {
	c := content{
		List: list, Now: time.Now(), Summary: text.Summary(list), Simulated: list.Driver.Source == "sim",
		Warnings: text.Warnings(list), Events: text.Runs(events),
	}
	own := health.Verdict{Shadow: list.Node.Shadow}
	if len(list.Node.Findings) > 0 {
		own = text.Own(list.Node)
	}
	c.addProblem("Node", own, nil)
	for _, g := range text.WorstFirst(list) {
		if !text.OnlyLacksDriver(list, g) {
			c.addProblem("GPU "+text.Name(g), g.Health, g)
		}
		chart, shown := trends.chart(g.UUID, c.Now)
		c.Cards, c.Held = append(c.Cards, card{g, metersOf(g.Readings), chart, int(shown.Minutes())}), c.Held || len(g.Workloads) > 0
	}

	var body bytes.Buffer
	if err := parsed().Execute(&body, c); err != nil {
		http.Error(w, "The page cannot be shown; see gputld's log.", http.StatusInternalServerError)
		return err
	}
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", securityPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w) // It fails only if the client has gone.
	return nil
}

func (c *content) addProblem(of string, v health.Verdict, g *api.GPU) {
	p := problem{Of: of, Verdict: v}
	if len(v.Findings) > 0 {
		p.Step, p.Command = text.NextStep(v, g, &c.List.Driver)
	}
	if len(v.Findings)+len(v.Shadow) > 0 {
		c.Problems = append(c.Problems, p)
	}
}

func metersOf(r api.Readings) []meter {
	celsius := r.Get("temperature_celsius")
	return []meter{
		{"use", "Use", text.Use(r), r.Get("utilization_ratio")},
		{"memory", "Memory", text.Memory(r, "memory_"), ratio(r.Get("memory_used_bytes"), r.Get("memory_total_bytes"))},
		{"heat", "Heat", text.Show("%.0f °C", 1, celsius), ratio(celsius, gpu.Some(100.0))},
		{"power", "Power", text.Power(r), ratio(r.Get("power_watts"), r.Get("power_limit_watts"))},
	}
}
