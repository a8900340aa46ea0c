package gpu

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// An EventSource reports faults as they happen. If a Sampler's Source is one,
// it is watched for as long as the driver is open.
type EventSource interface {
	// WatchEvents calls emit for each event until ctx ends. If it returns an
	// error before that, it is called again after a while.
	WatchEvents(ctx context.Context, emit func(Event)) error
}

// EventKind tells a GPU's events from an NVSwitch's.
type EventKind string

// EventXid is an error report from the driver about a GPU.
const EventXid EventKind = "xid"

// Event is one error report from the driver.
type Event struct {
	Time time.Time
	Kind EventKind
	Code int
	// At least one of UUID and PCIBusID is set.
	UUID, PCIBusID string
	GPUInstance    Optional[int]
}

// XidCount tells how often one Xid was seen on one GPU.
type XidCount struct {
	Code  int
	Count uint64
	Last  time.Time
}

// unknownXid is the driver's own code for an Xid that it cannot name. Codes
// past it are counted under it, which bounds the number of series.
const unknownXid = 999

// countXid returns counts with e added.
func countXid(counts []XidCount, e Event) []XidCount {
	code := e.Code
	if code < 0 || code > unknownXid {
		code = unknownXid
	}
	return addXids(counts, XidCount{Code: code, Count: 1, Last: e.Time})
}

// addXids returns counts with more added. It leaves counts alone, since snapshots share it.
func addXids(counts []XidCount, more XidCount) []XidCount {
	i, found := slices.BinarySearchFunc(counts, more.Code, func(c XidCount, code int) int { return cmp.Compare(c.Code, code) })
	counts = slices.Clone(counts)
	if !found {
		return slices.Insert(counts, i, more)
	}
	counts[i].Count += more.Count
	if more.Last.After(counts[i].Last) {
		counts[i].Last = more.Last
	}
	return counts
}
