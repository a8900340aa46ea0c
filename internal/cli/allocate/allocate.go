// Package allocate picks free GPUs from a pool. It reserves nothing.
package allocate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/product"
	"github.com/gputl/gputl/internal/base/suggest"
	"github.com/gputl/gputl/internal/render/text"
)

// A Request says what is wanted.
type Request struct {
	Pool           string
	Count          int
	MinMemoryBytes float64
	Tags           []string
}

// A Result is the GPUs that were picked, or why too few could be.
type Result struct {
	Pool string `json:"pool"`
	// GPUs has the best first. It is empty if there are too few.
	GPUs []*api.GPU `json:"gpus"`
	// Share is "nvlink", "numa_node" or "".
	Share              string    `json:"share"`
	CUDAVisibleDevices string    `json:"cuda_visible_devices"`
	Refused            []Refusal `json:"refused"`
	Error              string    `json:"error,omitempty"`
}

// A Refusal says why a GPU could not be picked.
type Refusal struct {
	UUID   string `json:"uuid"`
	Reason string `json:"reason"`
}

// Pick returns the best set. With an error, the Result has only that and the refusals.
func Pick(list api.GPUList, r Request) (Result, error) {
	result := Result{Pool: r.Pool, GPUs: []*api.GPU{}, Refused: []Refusal{}}
	fail := func(err error) (Result, error) {
		result.Error = err.Error()
		return result, err
	}
	pool := list.Policy.Pool(r.Pool)
	switch {
	case list.Driver.Paused:
		return fail(errors.New("gputld is paused, so it cannot see which GPUs are free"))
	case list.Driver.Error != nil:
		return fail(fmt.Errorf("the driver cannot be used: %s", list.Driver.Error.Message))
	case pool == nil:
		return fail(fmt.Errorf("no policy defines the pool %.80q%s", r.Pool, suggest.Hint(r.Pool, list.Policy.PoolNames())))
	}

	var free []*api.GPU
	for i := range list.GPUs {
		if g := &list.GPUs[i]; r.refusal(g) == "" {
			free = append(free, g)
		} else {
			result.Refused = append(result.Refused, Refusal{g.UUID, r.refusal(g)})
		}
	}
	if len(free) < r.Count {
		return fail(fmt.Errorf("pool %s has too few GPUs that are free and fit: %d, not %d", r.Pool, len(free), r.Count))
	}
	slices.SortFunc(free, func(a, b *api.GPU) int {
		return slices.Index(pool.Members, a.UUID) - slices.Index(pool.Members, b.UUID)
	})
	result.GPUs, result.Share = closest(free, r.Count)
	var uuids []string
	for _, g := range result.GPUs {
		uuids = append(uuids, g.UUID)
	}
	result.CUDAVisibleDevices = strings.Join(uuids, ",")
	return result, nil
}

func (r Request) refusal(g *api.GPU) string {
	if !slices.Contains(g.EligibleFor(), r.Pool) {
		for i := 0; g.Policy != nil && i < len(g.Policy.Pools); i++ {
			if a := g.Policy.Pools[i]; a.Pool == r.Pool {
				return strings.Join(a.Reasons, "; ")
			}
		}
		return "it is not eligible"
	}
	for _, tag := range r.Tags {
		if g.Registration == nil || !slices.Contains(g.Registration.Tags, tag) {
			return fmt.Sprintf("it lacks the tag %q", tag)
		}
	}
	total := g.Readings.Get("memory_total_bytes")
	switch {
	case !g.Up || !(&gpu.Device{UUID: g.UUID}).HasUUID():
		return "it cannot be read"
	case r.MinMemoryBytes > 0 && !total.Present():
		return "its memory cannot be read"
	case total.Or(0) < r.MinMemoryBytes:
		return fmt.Sprintf("it has only %s", text.Show("%.2f GiB", 1.0/(1<<30), total))
	case g.Readings.Get("mig_enabled").Or(0) != 0:
		return "it is in MIG mode, so CUDA cannot use it whole"
	case g.Readings.Get("compute_mode", "prohibited").Present():
		return "its compute mode is prohibited"
	}
	return user(g)
}

// Where processes cannot be seen, this much memory or use shows one. Older drivers count up to 1 GiB of their own.
const (
	busyBytes = 1 << 30
	busyRatio = 0.2
)

// user says who has a GPU, or returns "" if it is free.
func user(g *api.GPU) string {
	others := slices.DeleteFunc(slices.Clone(g.Processes), func(p api.Process) bool { return product.IsDisplayServer(p.Name) })
	busy := len(others) > 0 || g.Processes == nil && g.Readings.Get("processes").Or(0) > 0
	for _, w := range g.Workloads {
		if w.Allocated || busy {
			return "it is held by " + text.Holder(w.Holder)
		}
	}
	used := g.Readings.Get("memory_used_bytes").Or(0)
	for _, p := range g.Processes {
		used -= p.MemoryUsedBytes.Or(0)
	}
	switch {
	case busy:
		return "a process is on it"
	case used > busyBytes:
		return text.MiB(gpu.Some(used)) + " of its memory is in use"
	case g.Readings.Get("utilization_ratio").Or(0) > busyRatio:
		return "it is " + text.Use(g.Readings) + " busy"
	}
	return ""
}
