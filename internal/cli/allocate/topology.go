package allocate

import (
	"slices"

	"github.com/gputl/gputl/internal/api"
)

// bonds are the ways in which two GPUs can be close, best first.
var bonds = []struct {
	name  string
	holds func(a, b *api.GPU) bool
}{
	{"nvlink", linked},
	{"numa_node", func(a, b *api.GPU) bool { return a.NUMANode.Present() && a.NUMANode == b.NUMANode }},
}

func linked(a, b *api.GPU) bool {
	return onSwitch(a) && onSwitch(b) || slices.Contains(a.NVLinkPeers, b.PCIBusID)
}

// onSwitch wants the switch to work, where the nvlink check only asks whether there is one.
func onSwitch(g *api.GPU) bool {
	r := g.Readings
	up := r.Get("nvlink_links", "active").Or(0) + r.Get("nvlink_links", "sleeping").Or(0)
	return up > 0 && (r.Get("nvlink_switch_links").Or(0) > 0 || r.Get("fabric_state", "completed").Present())
}

// closest returns the best-ranked set in which every two GPUs have the best bond that any set has.
func closest(ranked []*api.GPU, count int) (set []*api.GPU, bond string) {
	for _, b := range bonds {
		if count > 1 {
			s := search{count: count, holds: b.holds, tries: maxTries}
			if set := s.extend(nil, ranked); set != nil {
				return set, b.name
			}
		}
	}
	return ranked[:count], ""
}

// maxTries bounds the search. A real machine's GPUs fall into a few islands, and take far fewer.
const maxTries = 100_000

type search struct {
	count, tries int
	holds        func(a, b *api.GPU) bool
}

// extend returns the first full set that begins with chosen. Each candidate is close to all of those.
func (s *search) extend(chosen, candidates []*api.GPU) []*api.GPU {
	if len(chosen) == s.count {
		return chosen
	}
	for i, g := range candidates {
		if s.tries--; s.tries < 0 || len(chosen)+len(candidates)-i < s.count {
			break
		}
		near := slices.DeleteFunc(slices.Clone(candidates[i+1:]), func(other *api.GPU) bool { return !s.holds(g, other) })
		if set := s.extend(append(slices.Clip(chosen), g), near); set != nil {
			return set
		}
	}
	return nil
}
