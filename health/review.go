package health

import (
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// Review judges saved evidence: the events of logs in their order, and then a
// snapshot, which may be nil. The two are joined by PCI address. A GPU that
// only the events name is in the report too, with no status.
//
// The logs are taken at their word, and a restart in them ends the findings
// before it. Checks that need time do not apply.
func Review(snapshot *gpu.Snapshot, events []gpu.Event, options ...Option) (*Report, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	j := newEvaluator(c, nil)
	j.review = true
	var end time.Time
	named := map[string]string{}
	for _, e := range events {
		j.observe(e)
		if e.Time.After(end) {
			end = e.Time
		}
		if e.UUID != "" && j.byAddress(e.PCIBusID) != nil {
			named[e.PCIBusID] = e.UUID
		}
	}

	var s gpu.Snapshot
	if snapshot != nil {
		s = *snapshot
	}
	s.Driver.Saved, s.Time = true, time.Time{}
	logged := slices.Clone(j.GPUs)
	j.examine(&s)

	whole := *j.latest
	whole.GPUs = slices.Clone(whole.GPUs)
	for _, r := range logged {
		if whole.Find(r.Device.PCIBusID) != nil {
			continue
		}
		if uuid := named[r.Device.PCIBusID]; uuid != "" && whole.Find(uuid) == nil {
			r.Device.UUID = uuid
		}
		if !slices.Contains(j.GPUs, r) {
			j.GPUs = append(j.GPUs, r)
		}
		whole.GPUs = append(whole.GPUs, gpu.GPU{Device: r.Device})
	}
	j.latest = &whole
	return j.report(end), nil
}

// Rehearse judges a made-up machine, for the tests of checks and rules. It is as
// if a Monitor saw the snapshot, then the events, and then the same snapshot for a time.
func Rehearse(snapshot *gpu.Snapshot, events []gpu.Event, lasting time.Duration, options ...Option) (*Report, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	j := newEvaluator(c, nil)
	examineAfter := func(elapsed time.Duration) {
		s := *snapshot
		s.Time = s.Time.Add(elapsed)
		j.examine(&s)
	}
	for i := range snapshot.GPUs {
		j.GPUs = append(j.GPUs, &record{Device: snapshot.GPUs[i].Device}) // So that one can be missing.
	}
	examineAfter(0)
	for _, e := range events {
		e.Time = snapshot.Time
		j.observe(e)
	}
	for elapsed := time.Duration(0); elapsed < lasting; {
		elapsed = min(elapsed+judgeEvery, lasting)
		examineAfter(elapsed)
	}
	return j.report(j.latest.Time.Add(subcodeWait)), nil
}
