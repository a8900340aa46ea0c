package assess

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/gputl/gputl/internal/render/page"
)

//go:embed report.html
var markup string

const (
	chartWidth, chartHeight = 1000, 200
	// maxColumns is about what a screen can show.
	maxColumns = 250
)

type shape struct {
	Class, D string
	X, Width float64
	Hours    float64
}

// WriteHTML writes one page that needs nothing else.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("").Funcs(template.FuncMap{"style": page.Style, "number": Number, "amount": Amount, "bar": bar}).Parse(markup)
	if err != nil {
		return err
	}
	areas, peak := r.areas()
	type table struct {
		Title string
		Rows  []*Row
	}
	return t.Execute(w, map[string]any{"R": r, "Areas": areas, "Peak": peak, "Tables": []table{{"Model", r.Models}, {"Owner", r.Owners}}})
}

// bar splits a width of 100 among the parts.
func bar(h Hours) (shapes []shape) {
	x := 0.0
	for i, hours := range h.Parts() {
		width := 100 * hours / max(h.Owned, 1e-9)
		shapes, x = append(shapes, shape{Class: PartNames[i], X: x, Width: width, Hours: hours}), x+width
	}
	return shapes
}

// areas stacks the parts over time. The tallest is drawn first, and each other over it.
func (r *Report) areas() (shapes []shape, peak float64) {
	var columns [][5]float64
	for steps := range slices.Chunk(r.Timeline, len(r.Timeline)/maxColumns+1) {
		var sum Hours
		for _, h := range steps {
			sum.add(h)
		}
		tops, below := sum.Parts(), 0.0
		for i := range tops {
			below += tops[i] / float64(len(steps))
			tops[i] = below
		}
		columns, peak = append(columns, tops), max(peak, below)
	}
	for part, name := range slices.Backward(PartNames[:]) {
		var d strings.Builder
		fmt.Fprintf(&d, "M0 %d", chartHeight)
		for i, tops := range columns {
			fmt.Fprintf(&d, "V%.1fH%.1f", chartHeight*(1-tops[part]/max(peak, 1)), chartWidth*float64(i+1)/float64(len(columns)))
		}
		shapes = append(shapes, shape{Class: name, D: fmt.Sprintf("%sV%dZ", &d, chartHeight)})
	}
	return shapes, peak
}
