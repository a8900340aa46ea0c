// Package text puts the API's values into words, for the terminal and the status page alike.
package text

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
)

const gib = 1 << 30

// Show formats a reading times scale, or returns "" if it is absent.
func Show(format string, scale float64, v gpu.Value) string {
	n, ok := v.Get()
	if !ok {
		return ""
	}
	return fmt.Sprintf(format, n*scale)
}

// Percent writes a ratio.
func Percent(v gpu.Value) string { return Show("%.0f%%", 100, v) }

// OutOf formats a reading against its limit, as in "512/700 W".
func OutOf(format string, scale float64, v, limit gpu.Value, unit string) string {
	if !v.Present() {
		return ""
	}
	return Join("/", Show(format, scale, v), Show(format, scale, limit)) + " " + unit
}

// Memory writes the use of the memory whose keys have a prefix.
func Memory(r api.Readings, prefix string) string {
	return OutOf("%.1f", 1.0/gib, r.Get(prefix+"used_bytes"), r.Get(prefix+"total_bytes"), "GiB")
}

// Power writes the draw against the limit.
func Power(r api.Readings) string {
	return OutOf("%.0f", 1, r.Get("power_watts"), r.Get("power_limit_watts"), "W")
}

// Join is strings.Join less the empty parts.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

// Labelled puts a word before text, unless that is empty.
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

// Either returns one of two words for a reading of 1 or 0.
func Either(v gpu.Value, yes, no string) string {
	switch n, ok := v.Get(); {
	case !ok:
		return ""
	case n != 0:
		return yes
	}
	return no
}

// ShortModel leaves out what nearly all model names start with.
func ShortModel(model string) string {
	return strings.TrimPrefix(strings.TrimPrefix(model, "NVIDIA "), "GeForce ")
}

// Name is how a GPU is best called: by index, or else by address.
func Name(g *api.GPU) string {
	switch {
	case g.Index.Present() && g.Status != gpu.StatusMissing:
		return g.Index.String()
	case g.PCIBusID != "":
		return g.PCIBusID
	case strings.HasPrefix(g.UUID, "index:?"): // A part of a report does not say which GPU it is about.
		return "?"
	}
	return g.UUID
}

// Use writes how busy a GPU is. In MIG mode the driver does not say.
func Use(r api.Readings) string {
	if r.Get("mig_enabled").Or(0) != 0 {
		return "MIG"
	}
	return Percent(r.Get("utilization_ratio"))
}

// MiB writes a size.
func MiB(bytes gpu.Value) string { return Show("%.0f MiB", 1.0/(1<<20), bytes) }

// Holder names a pod, a job, a container or a user.
func Holder(h gpu.Holder) string {
	switch h.Kind {
	case gpu.WorkloadPod:
		return "pod " + Join("/", h.Namespace, h.Pod, h.Container)
	case gpu.WorkloadSlurm:
		return Join(" ", "job", h.SlurmJob, Labelled("of", h.User))
	case gpu.WorkloadContainer:
		return "container " + h.Container
	}
	return "user " + h.User
}

// Names returns what the GPUs with some UUIDs are best called.
func Names(list api.GPUList, uuids ...string) string {
	names := slices.Clone(uuids)
	for i, uuid := range uuids {
		if g := list.Find(uuid); g != nil {
			names[i] = Name(g)
		}
	}
	return strings.Join(names, ", ")
}

// DeviceOf names the GPU or the switch of an event.
func DeviceOf(e health.Event, list api.GPUList) string {
	for i := range list.GPUs {
		// In a daemon's history, an address may have been another GPU's.
		if g := &list.GPUs[i]; g.UUID == e.UUID || g.PCIBusID == e.PCIBusID && (e.UUID == "" || list.Driver.Saved) {
			return Name(g)
		}
	}
	return cmp.Or(e.PCIBusID, e.UUID)
}

// An EventRun is like events that came one after another.
type EventRun struct {
	health.Event
	Count int
}

// Runs joins like events.
func Runs(events []health.Event) (runs []EventRun) {
	for _, e := range events {
		if last := len(runs) - 1; last >= 0 && runs[last].Meaning == e.Meaning && runs[last].PCIBusID == e.PCIBusID && runs[last].Hit() == (EventRun{Event: e}).Hit() {
			runs[last].Count++
		} else {
			runs = append(runs, EventRun{e, 1})
		}
	}
	return runs
}

// Hit names whom the events hit, if that is known.
func (r EventRun) Hit() string {
	var hit []string
	for _, h := range r.Workloads {
		hit = append(hit, Holder(h))
	}
	if r.PID.Present() {
		hit = append(hit, fmt.Sprintf("%s[%s]", r.Process, r.PID))
	}
	return strings.Join(hit, ", ")
}

// Place names the GPU or the slice that a workload holds.
func Place(g *api.GPU, w gpu.Workload) string { return Join(".", Name(g), w.GPUInstance.String()) }

// Share writes how busy a workload is, and "idle" for one that was given a GPU and has nothing on it.
func Share(w gpu.Workload) string {
	if w.Allocated && w.MemoryBytes == gpu.Some(0.0) && w.UtilizationRatio.Or(0) == 0 {
		return "idle"
	}
	return Percent(w.UtilizationRatio)
}
