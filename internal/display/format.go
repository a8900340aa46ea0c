package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
)

const gib = 1 << 30

// show formats a reading times scale, or returns "" if it is absent.
func show(format string, scale float64, v gpu.Value) string {
	n, ok := v.Get()
	if !ok {
		return ""
	}
	return fmt.Sprintf(format, n*scale)
}

func percent(v gpu.Value) string { return show("%.0f%%", 100, v) }

// outOf formats a reading against its limit, as in "512/700 W".
func outOf(format string, scale float64, v, limit gpu.Value, unit string) string {
	if !v.Present() {
		return ""
	}
	return join("/", show(format, scale, v), show(format, scale, limit)) + " " + unit
}

func memory(r api.Readings, prefix string) string {
	return outOf("%.1f", 1.0/gib, r.Get(prefix+"used_bytes"), r.Get(prefix+"total_bytes"), "GiB")
}

func power(r api.Readings) string {
	return outOf("%.0f", 1, r.Get("power_watts"), r.Get("power_limit_watts"), "W")
}

// join is strings.Join less the empty parts.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

// labelled puts a word before text, unless that is empty.
func labelled(word, text string) string {
	if text == "" {
		return ""
	}
	return word + " " + text
}

// orDash marks an absent value in a table.
func orDash(text string) string {
	if text == "" {
		return "-"
	}
	return text
}

// nonZero lists the labels of a reading whose value is not 0, each formatted with its value.
func nonZero(r api.Readings, key string, format func(label string, value float64) string) string {
	object, _ := r[key].(map[string]any)
	var parts []string
	for _, label := range slices.Sorted(maps.Keys(object)) {
		if v := r.Get(key, label).Or(0); v != 0 {
			parts = append(parts, format(label, v))
		}
	}
	return strings.Join(parts, ", ")
}

// set lists the labels of a reading whose value is not 0.
func set(r api.Readings, key string) string {
	return nonZero(r, key, func(label string, _ float64) string { return label })
}

// either returns one of two words for a reading of 1 or 0.
func either(v gpu.Value, yes, no string) string {
	switch n, ok := v.Get(); {
	case !ok:
		return ""
	case n != 0:
		return yes
	}
	return no
}

// shortModel leaves out what nearly all model names start with.
func shortModel(model string) string {
	return strings.TrimPrefix(strings.TrimPrefix(model, "NVIDIA "), "GeForce ")
}

// name is how a GPU is best called: by index, or else by address.
func name(g *api.GPU) string {
	switch {
	case g.Index.Present() && g.Status != gpu.StatusMissing:
		return g.Index.String()
	case g.PCIBusID != "":
		return g.PCIBusID
	}
	return g.UUID
}

func plainNumber(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
