package allocate

import (
	"slices"

	"github.com/gputl/gputl/internal/api"
)

// affinities are the ways in which two GPUs can be close to each other, best first.
var affinities = []struct {
	name     string
	areClose func(a, b *api.GPU) bool
}{
	{name: "nvlink", areClose: shareNVLink},
	{name: "numa_node", areClose: shareNUMANode},
}

func shareNVLink(a, b *api.GPU) bool {
	throughSwitch := isOnWorkingSwitch(a) && isOnWorkingSwitch(b)
	return throughSwitch || slices.Contains(a.NVLinkPeers, b.PCIBusID)
}

func shareNUMANode(a, b *api.GPU) bool {
	return a.NUMANode.Present() && a.NUMANode == b.NUMANode
}

// isOnWorkingSwitch reports whether a GPU can reach others through an NVSwitch. It is stricter than the nvlink check,
// which only asks whether there is a switch.
func isOnWorkingSwitch(g *api.GPU) bool {
	r := g.Readings
	linksUp := r.Get("nvlink_links", "active").Or(0) + r.Get("nvlink_links", "sleeping").Or(0)
	reachesSwitch := r.Get("nvlink_switch_links").Or(0) > 0 || r.Get("fabric_state", "completed").Present()
	return linksUp > 0 && reachesSwitch
}

// closestSet picks count GPUs from a list that has the best first. It tries each affinity in turn, and returns the
// best-ranked set in which every two GPUs have that affinity. If there is no such set, it returns the best-ranked GPUs.
func closestSet(ranked []*api.GPU, count int) (set []*api.GPU, affinityName string) {
	if count <= 1 {
		return ranked[:count], ""
	}
	for _, affinity := range affinities {
		s := search{count: count, areClose: affinity.areClose, triesLeft: maxTries}
		if set := s.extend(nil, ranked); set != nil {
			return set, affinity.name
		}
	}
	return ranked[:count], ""
}

// maxTries bounds a search. A real machine's GPUs fall into a few islands, and take far fewer tries.
const maxTries = 100_000

// A search looks for count GPUs that are all close to each other, by backtracking.
type search struct {
	count     int
	areClose  func(a, b *api.GPU) bool
	triesLeft int
}

// extend returns the first full set that begins with chosen, or nil. Each candidate is close to all chosen GPUs.
func (s *search) extend(chosen, candidates []*api.GPU) []*api.GPU {
	if len(chosen) == s.count {
		return chosen
	}
	for i, g := range candidates {
		s.triesLeft--
		tooFewLeft := len(chosen)+len(candidates[i:]) < s.count
		if s.triesLeft < 0 || tooFewLeft {
			break
		}
		var alsoClose []*api.GPU
		for _, other := range candidates[i+1:] {
			if s.areClose(g, other) {
				alsoClose = append(alsoClose, other)
			}
		}
		if set := s.extend(append(slices.Clip(chosen), g), alsoClose); set != nil {
			return set
		}
	}
	return nil
}
