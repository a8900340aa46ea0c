package page

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

const (
	// maxSpan is how far back a chart goes.
	maxSpan = 10 * time.Minute
	// minGap is the least time between two points. It bounds the number of points, however often the GPUs are read.
	minGap = 4 * time.Second
	// maxGap is the most time between two points that a line joins.
	maxGap = 30 * time.Second

	// chartWidth and chartHeight are in the chart's own units. style.css stretches the chart to fit its card.
	chartWidth  = 600
	chartHeight = 100

	// fullScaleCelsius is the temperature at the top of a chart and at the end of a meter.
	fullScaleCelsius = 100.0
)

// Trends holds the last minutes of each GPU's use, heat and power. It is safe for concurrent use.
type Trends struct {
	mu        sync.Mutex
	lastAdded time.Time
	// points is keyed by UUID, and has the oldest point first.
	points map[string][]point
}

// A point holds the height of each of chartLines at one time, from 0 to 1.
type point struct {
	at      time.Time
	heights [len(chartLines)]gpu.Value
}

var chartLines = [...]struct {
	class  string
	height func(*gpu.Readings) gpu.Value
}{
	{class: "use", height: func(r *gpu.Readings) gpu.Value { return r.UtilizationRatio }},
	{class: "heat", height: func(r *gpu.Readings) gpu.Value { return heatShare(r.TemperatureCelsius) }},
	{class: "power", height: func(r *gpu.Readings) gpu.Value { return ratio(r.PowerWatts, r.PowerLimitWatts) }},
}

// ratio divides a value by its limit, and keeps the result between 0 and 1. The result is absent if either is.
func ratio(value, limit gpu.Value) gpu.Value {
	if !value.Present() || limit.Or(0) <= 0 {
		return gpu.Value{}
	}
	share := value.Or(0) / limit.Or(1)
	return gpu.Some(min(max(share, 0), 1))
}

func heatShare(celsius gpu.Value) gpu.Value { return ratio(celsius, gpu.Some(fullScaleCelsius)) }

// Add records a point for each GPU of a snapshot, and drops the points of GPUs that are gone.
func (t *Trends) Add(snapshot *gpu.Snapshot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if snapshot.Time.Sub(t.lastAdded) < minGap {
		return
	}
	anyIsUp := slices.ContainsFunc(snapshot.GPUs, func(g gpu.GPU) bool { return g.Up() })
	if !anyIsUp {
		return
	}
	tooOld := func(p point) bool { return snapshot.Time.Sub(p.at) > maxSpan }
	points := make(map[string][]point, len(snapshot.GPUs))
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		newest := point{at: snapshot.Time}
		for line := range chartLines {
			newest.heights[line] = chartLines[line].height(&g.Readings)
		}
		kept := slices.DeleteFunc(t.points[g.UUID], tooOld)
		points[g.UUID] = append(kept, newest)
	}
	t.lastAdded = snapshot.Time
	t.points = points
}

// An svgPath is one line of a chart.
type svgPath struct {
	Class string
	// Commands is the path's attribute "d".
	Commands string
}

// chart draws a GPU's lines. It also returns how far back the chart's left edge is, in whole minutes.
func (t *Trends) chart(uuid string, now time.Time) ([]svgPath, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	points := t.points[uuid]
	if len(points) == 0 {
		return nil, 0
	}
	oldestAge := now.Sub(points[0].at)
	span := min(oldestAge.Truncate(time.Minute)+time.Minute, maxSpan)
	var paths []svgPath
	for line := range chartLines {
		if commands := drawLine(points, line, now, span); commands != "" {
			paths = append(paths, svgPath{Class: chartLines[line].class, Commands: commands})
		}
	}
	return paths, span
}

// drawLine returns the SVG commands for one of chartLines. An absent reading leaves a gap in the line.
func drawLine(points []point, line int, now time.Time, span time.Duration) string {
	var commands strings.Builder
	var lastDrawn time.Time
	for _, p := range points {
		height, present := p.heights[line].Get()
		x := chartWidth * (1 - now.Sub(p.at).Seconds()/span.Seconds())
		y := chartHeight * (1 - height)
		if !present || x < 0 {
			lastDrawn = time.Time{}
			continue
		}
		if p.at.Sub(lastDrawn) > maxGap {
			// This starts a new stretch of the line. "h0" makes a point that stays alone show as a dot.
			fmt.Fprintf(&commands, "M%.0f %.0fh0", x, y)
		} else {
			fmt.Fprintf(&commands, "L%.0f %.0f", x, y)
		}
		lastDrawn = p.at
	}
	return commands.String()
}
