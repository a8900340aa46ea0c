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
	span = 10 * time.Minute
	// minGap bounds the points that a busy page can cause. A line is broken at a gap of more than maxGap.
	minGap, maxGap = 4 * time.Second, 30 * time.Second
	// The chart's own units. style.css stretches it.
	chartWidth, chartHeight = 600, 100
)

// Trends holds the last minutes of each GPU's use, heat and power. It is safe for concurrent use.
type Trends struct {
	mu     sync.Mutex
	last   time.Time
	points map[string][]point
}

// A point has each line's height, from 0 to 1.
type point struct {
	at      time.Time
	heights [len(lines)]gpu.Value
}

var lines = [...]struct {
	class  string
	height func(*gpu.Readings) gpu.Value
}{
	{"use", func(r *gpu.Readings) gpu.Value { return r.UtilizationRatio }},
	{"heat", func(r *gpu.Readings) gpu.Value { return ratio(r.TemperatureCelsius, gpu.Some(100.0)) }},
	{"power", func(r *gpu.Readings) gpu.Value { return ratio(r.PowerWatts, r.PowerLimitWatts) }},
}

func ratio(v, of gpu.Value) gpu.Value {
	if !v.Present() || of.Or(0) <= 0 {
		return gpu.Value{}
	}
	return gpu.Some(min(max(v.Or(0)/of.Or(1), 0), 1))
}

// Add takes in a snapshot.
func (t *Trends) Add(s *gpu.Snapshot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.Time.Sub(t.last) < minGap || !slices.ContainsFunc(s.GPUs, func(g gpu.GPU) bool { return g.Up() }) {
		return
	}
	next := make(map[string][]point, len(s.GPUs))
	for i := range s.GPUs {
		g, p := &s.GPUs[i], point{at: s.Time}
		for k, line := range lines {
			p.heights[k] = line.height(&g.Readings)
		}
		next[g.UUID] = append(slices.DeleteFunc(t.points[g.UUID], func(old point) bool { return s.Time.Sub(old.at) > span }), p)
	}
	t.last, t.points = s.Time, next
}

// A path is one line of a chart, in the language of SVG.
type path struct{ Class, D string }

// chart draws a GPU's lines, and says how far back its left edge is. An absent reading is a gap.
func (t *Trends) chart(uuid string, now time.Time) (paths []path, shown time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	points := t.points[uuid]
	if len(points) == 0 {
		return nil, 0
	}
	shown = min(now.Sub(points[0].at).Truncate(time.Minute)+time.Minute, span)
	for k, line := range lines {
		var d strings.Builder
		var drawn time.Time
		for _, p := range points {
			height, ok := p.heights[k].Get()
			x, y := chartWidth*(1-now.Sub(p.at).Seconds()/shown.Seconds()), chartHeight*(1-height)
			switch {
			case !ok || x < 0:
				drawn = time.Time{}
				continue
			case p.at.Sub(drawn) > maxGap:
				fmt.Fprintf(&d, "M%.0f %.0fh0", x, y) // A point that stays alone is a dot.
			default:
				fmt.Fprintf(&d, "L%.0f %.0f", x, y)
			}
			drawn = p.at
		}
		if d.Len() > 0 {
			paths = append(paths, path{line.class, d.String()})
		}
	}
	return paths, shown
}
