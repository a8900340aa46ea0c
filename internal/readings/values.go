package readings

import (
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
)

// Of returns all of a GPU's readings by their keys, each as [Family.Value] gives it.
func Of(g *gpu.GPU) map[string]any {
	values := map[string]any{}
	for _, group := range Groups {
		AddTo(values, group.Families, &g.Readings)
	}
	counts, times, total := map[string]any{}, map[string]any{}, 0.0
	for _, x := range g.Xids {
		code := strconv.Itoa(x.Code)
		counts[code], times[code] = float64(x.Count), Seconds(x)
		total += float64(x.Count)
	}
	values["xid_errors"], values["xid_last_timestamp_seconds"], values["xid_events"] = counts, times, total
	return values
}

// AddTo adds the readings of some families to values.
func AddTo[T any](values map[string]any, families []Family[T], from *T) {
	for i := range families {
		values[families[i].Key()] = families[i].Value(from)
	}
}

// Seconds returns when an Xid was last seen, as Unix time.
func Seconds(x gpu.XidCount) float64 { return float64(x.Last.UnixMilli()) / 1e3 }
