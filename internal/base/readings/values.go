package readings

import (
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
)

// Getters returns a function for each reading of a GPU, by the reading's key.
// Each function gives its reading as [Family.Value] does.
func Getters() map[string]func(*gpu.GPU) any { return getters }

var getters = newGetters()

func newGetters() map[string]func(*gpu.GPU) any {
	// The Xids are not in a table, since their series cannot be listed in advance.
	all := map[string]func(*gpu.GPU) any{
		"xid_errors":                 func(g *gpu.GPU) any { return byXid(g, xidCount) },
		"xid_last_timestamp_seconds": func(g *gpu.GPU) any { return byXid(g, Seconds) },
		"xid_events":                 func(g *gpu.GPU) any { return xidTotal(g) },
	}
	for _, group := range Groups {
		for _, f := range group.Families {
			all[f.Key()] = func(g *gpu.GPU) any { return f.Value(&g.Readings) }
		}
	}
	return all
}

// byXid returns a number for each code that a GPU has had, keyed by the code.
func byXid(g *gpu.GPU, value func(gpu.XidCount) float64) map[string]any {
	values := map[string]any{}
	for _, xid := range g.Xids {
		values[strconv.Itoa(xid.Code)] = value(xid)
	}
	return values
}

func xidCount(xid gpu.XidCount) float64 { return float64(xid.Count) }

func xidTotal(g *gpu.GPU) float64 {
	total := 0.0
	for _, xid := range g.Xids {
		total += xidCount(xid)
	}
	return total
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
