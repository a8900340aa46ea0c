// Package text puts the API's values into words, for the terminal and the status page alike.
package text

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
)

const gib = 1 << 30

// Show multiplies a reading by scale and formats it. It returns "" if the reading is absent.
func Show(format string, scale float64, v gpu.Value) string {
	n, ok := v.Get()
	if !ok {
		return ""
	}
	return fmt.Sprintf(format, n*scale)
}

// Percent formats a ratio as a percentage.
func Percent(v gpu.Value) string { return Show("%.0f%%", 100, v) }

// OutOf formats a reading against its limit, as in "512/700 W".
func OutOf(format string, scale float64, v, limit gpu.Value, unit string) string {
	if !v.Present() {
		return ""
	}
	return Join("/", Show(format, scale, v), Show(format, scale, limit)) + " " + unit
}

// Memory formats used against total memory. The prefix of the readings' keys selects the memory, as "bar1_" does.
func Memory(r api.Readings, prefix string) string {
	return OutOf("%.1f", 1.0/gib, r.Get(prefix+"used_bytes"), r.Get(prefix+"total_bytes"), "GiB")
}

// Power formats the power draw against its limit.
func Power(r api.Readings) string {
	return OutOf("%.0f", 1, r.Get("power_watts"), r.Get("power_limit_watts"), "W")
}

// Join is like strings.Join, but skips the empty parts.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

// Labelled puts a word before a text. It returns "" if the text is empty.
func Labelled(word, text string) string {
	if text == "" {
		return ""
	}
	return word + " " + text
}

// OrDash marks an absent value in a table.
func OrDash(text string) string {
	if text == "" {
		return "-"
	}
	return text
}

// NonZero lists the labels of a reading whose value is not 0, each formatted with its value.
func NonZero(r api.Readings, key string, format func(label string, value float64) string) string {
	object, _ := r[key].(map[string]any)
	var parts []string
	for _, label := range slices.Sorted(maps.Keys(object)) {
		if v := r.Get(key, label).Or(0); v != 0 {
			parts = append(parts, format(label, v))
		}
	}
	return strings.Join(parts, ", ")
}

// Set lists the labels of a reading whose value is not 0.
func Set(r api.Readings, key string) string {
	return NonZero(r, key, func(label string, _ float64) string { return label })
}

// Either returns yes for a reading of 1, no for a reading of 0, and "" for one that is absent.
func Either(v gpu.Value, yes, no string) string {
	switch {
	case !v.Present():
		return ""
	case v.Or(0) != 0:
		return yes
	}
	return no
}

// Use formats the utilisation of a GPU. It returns "MIG" in MIG mode, where the driver reports none.
func Use(r api.Readings) string {
	if r.Get("mig_enabled").Or(0) != 0 {
		return "MIG"
	}
	return Percent(r.Get("utilization_ratio"))
}

// MiB formats a number of bytes in MiB.
func MiB(bytes gpu.Value) string { return Show("%.0f MiB", 1.0/(1<<20), bytes) }

// Share formats the utilisation of a workload. It returns "idle" if the workload was given a GPU and has nothing on it.
func Share(w gpu.Workload) string {
	usesNothing := w.MemoryBytes == gpu.Some(0.0) && w.UtilizationRatio.Or(0) == 0
	if w.Allocated && usesNothing {
		return "idle"
	}
	return Percent(w.UtilizationRatio)
}

// When formats a moment in the local time zone.
func When(t time.Time) string { return t.Local().Format(time.DateTime) }
