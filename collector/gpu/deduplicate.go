package gpu

import (
	"maps"
	"time"
)

const (
	// duplicateWindow is how far apart two reports of one Xid can be.
	// It allows for a syslog daemon that is slow to write.
	duplicateWindow = 10 * time.Second
	// maxUnpairedKeys bounds the memory of an xidDeduplicator.
	maxUnpairedKeys = 4096
)

// An xidDeduplicator pairs the driver's report of an Xid with the log's. Its zero value is ready for use.
type xidDeduplicator struct {
	unpaired map[xidKey]unpairedReports
}

type xidKey struct {
	address string
	code    int
}

// unpairedReports are the reports of one Xid, from one side, that still wait for those of the other side.
type unpairedReports struct {
	fromDriver bool
	count      int
	last       time.Time
}

func (u unpairedReports) expiredAt(now time.Time) bool {
	return now.Sub(u.last).Abs() > duplicateWindow
}

// add takes in an event, and reports whether it is the second of a pair.
func (d *xidDeduplicator) add(e Event) (isDuplicate bool) {
	if e.Kind != EventXid || e.PCIBusID == "" {
		return false
	}
	d.makeRoom(e.Time)
	key := xidKey{address: e.PCIBusID, code: e.Code}
	fromDriver := e.Origin == OriginDriver
	waiting := d.unpaired[key]
	if waiting.expiredAt(e.Time) {
		waiting.count = 0
	}
	isDuplicate = waiting.count > 0 && waiting.fromDriver != fromDriver
	if isDuplicate {
		waiting.count--
	} else {
		waiting = unpairedReports{fromDriver: fromDriver, count: waiting.count + 1, last: e.Time}
	}
	d.unpaired[key] = waiting
	return isDuplicate
}

// makeRoom drops the expired reports from a full map. If that frees too little, it drops them all, so that a flood does
// not cause a sweep for each event.
func (d *xidDeduplicator) makeRoom(now time.Time) {
	if d.unpaired == nil {
		d.unpaired = map[xidKey]unpairedReports{}
	}
	if len(d.unpaired) < maxUnpairedKeys {
		return
	}
	maps.DeleteFunc(d.unpaired, func(_ xidKey, waiting unpairedReports) bool { return waiting.expiredAt(now) })
	if len(d.unpaired) > maxUnpairedKeys/2 {
		clear(d.unpaired)
	}
}
