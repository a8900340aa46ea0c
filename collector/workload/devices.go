package workload

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// A place is a whole GPU or one of its slices.
type place struct {
	gpu      *gpu.GPU
	instance gpu.Optional[int]
}

// resolve finds what the id of a device names. See [Claim].
func (m *machine) resolve(id string) (p place, ok bool) {
	id, _, _ = strings.Cut(id, "::")
	id, _, _ = strings.Cut(id, "/vgpu")
	if p, ok = m.byUUID[id]; ok {
		return p, true
	}
	if p, ok = m.byUUID[strings.ToLower(id)]; ok {
		return p, true
	}
	var instance string
	var sliced bool
	switch {
	case strings.HasPrefix(id, "MIG-GPU-"):
		id, instance, sliced = strings.Cut(strings.TrimPrefix(id, "MIG-"), "/")
		instance, _, _ = strings.Cut(instance, "/")
		p = m.byUUID[strings.ToLower(id)]
	case strings.HasPrefix(id, "nvidia"):
		id, instance, sliced = strings.Cut(strings.TrimPrefix(id, "nvidia"), "/gi")
		p.gpu = m.numbered(id, func(g *gpu.GPU) gpu.Optional[int] { return g.Minor })
	default:
		id, instance, sliced = strings.Cut(id, ".")
		p.gpu = m.numbered(id, func(g *gpu.GPU) gpu.Optional[int] { return g.Index })
	}
	if p.gpu == nil || !sliced {
		return p, p.gpu != nil
	}
	p.instance = numberOf(instance)
	exists := slices.ContainsFunc(m.slices[p.gpu.UUID], func(s gpu.MIGInstance) bool { return gpu.Some(s.ID) == p.instance })
	return p, exists || p.instance.Present() && !p.gpu.Up()
}

func numberOf(text string) gpu.Optional[int] {
	if n, err := strconv.ParseUint(text, 10, 16); err == nil {
		return gpu.Some(int(n))
	}
	return gpu.Optional[int]{}
}

// numbered returns the GPU with a number. One that is missing keeps its numbers, which may have gone to another.
func (m *machine) numbered(text string, of func(*gpu.GPU) gpu.Optional[int]) (found *gpu.GPU) {
	n := numberOf(text)
	for i := range m.snapshot.GPUs {
		if g := &m.snapshot.GPUs[i]; n.Present() && of(g) == n && (found == nil || found.Status == gpu.StatusMissing) {
			found = g
		}
	}
	return found
}
