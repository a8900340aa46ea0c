package readings

import (
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
)

// Getters returns, by its key, a function that gives one of a GPU's readings as [Family.Value] does.
func Getters() map[string]func(*gpu.GPU) any { return getters }

var getters = func() map[string]func(*gpu.GPU) any {
	all := map[string]func(*gpu.GPU) any{
		"xid_errors":                 func(g *gpu.GPU) any { return byXid(g, func(x gpu.XidCount) float64 { return float64(x.Count) }) },
		"xid_last_timestamp_seconds": func(g *gpu.GPU) any { return byXid(g, Seconds) },
		"xid_events": func(g *gpu.GPU) any {
			total := 0.0
			for _, x := range g.Xids {
				total += float64(x.Count)
			}
			return total
		},
	}
	for _, group := range Groups {
		for _, f := range group.Families {
			all[f.Key()] = func(g *gpu.GPU) any { return f.Value(&g.Readings) }
		}
	}
	return all
}()

func byXid(g *gpu.GPU, value func(gpu.XidCount) float64) map[string]any {
	values := map[string]any{}
	for _, x := range g.Xids {
		values[strconv.Itoa(x.Code)] = value(x)
	}
	return values
}

// Of returns all of a GPU's readings by their keys.
func Of(g *gpu.GPU) map[string]any {
	values := make(map[string]any, len(getters))
	for key, get := range getters {
		values[key] = get(g)
	}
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
