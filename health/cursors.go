package health

import (
	"slices"

	"github.com/gputl/gputl/collector/gpu"
)

// maxCursors bounds the logs whose place is stored. The oldest go first.
const maxCursors = 8

// cursors say how far each of the latest logs has been read.
type cursors []cursor

type cursor struct {
	Log    string `json:"log"`
	Offset int64  `json:"offset"`
	Part   int    `json:"part,omitempty"`
}

// advance moves a log's cursor to a place, and reports whether that had not been read before.
func (c *cursors) advance(place gpu.LogPlace) bool {
	if place.Log == "" {
		return true
	}
	next := cursor{Log: place.Log, Offset: place.Offset, Part: place.Part}
	i := slices.IndexFunc(*c, func(stored cursor) bool { return stored.Log == place.Log })
	if i < 0 {
		*c = append(*c, next)
		excess := max(0, len(*c)-maxCursors)
		*c = (*c)[excess:]
		return true
	}
	if place.Backlog && !next.isAfter((*c)[i]) {
		return false
	}
	(*c)[i] = next
	return true
}

func (c cursor) isAfter(other cursor) bool {
	if c.Offset != other.Offset {
		return c.Offset > other.Offset
	}
	return c.Part > other.Part
}
