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

// A Request says which GPUs are wanted, and how many.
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
	// Share says what all the picked GPUs have in common: "nvlink", "numa_node", or "" for neither.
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

// Pick returns the best set of GPUs for a request. With an error, the Result holds only the error and the refusals.
func Pick(list api.GPUList, request Request) (Result, error) {
	result := Result{Pool: request.Pool, GPUs: []*api.GPU{}, Refused: []Refusal{}}
	fail := func(err error) (Result, error) {
		result.Error = err.Error()
		return result, err
	}
	pool, err := findPool(list, request.Pool)
	if err != nil {
		return fail(err)
	}

	var free []*api.GPU
	for i := range list.GPUs {
		g := &list.GPUs[i]
		if reason := request.whyRefused(g); reason != "" {
			result.Refused = append(result.Refused, Refusal{UUID: g.UUID, Reason: reason})
		} else {
			free = append(free, g)
		}
	}
	if len(free) < request.Count {
		return fail(fmt.Errorf("pool %s has too few GPUs that are free and fit: %d, not %d",
			request.Pool, len(free), request.Count))
	}

	// The pool lists its members best first.
	slices.SortFunc(free, func(a, b *api.GPU) int {
		return slices.Index(pool.Members, a.UUID) - slices.Index(pool.Members, b.UUID)
	})
	result.GPUs, result.Share = closestSet(free, request.Count)
	var uuids []string
	for _, g := range result.GPUs {
		uuids = append(uuids, g.UUID)
	}
	result.CUDAVisibleDevices = strings.Join(uuids, ",")
	return result, nil
}

// findPool returns a pool, or says why nothing can be picked from it.
func findPool(list api.GPUList, name string) (*api.Pool, error) {
	if list.Driver.Paused {
		return nil, errors.New("gputld is paused, so it cannot see which GPUs are free; run gputl resume")
	}
	if list.Driver.Error != nil {
		return nil, fmt.Errorf("the driver cannot be used: %s", list.Driver.Error.Message)
	}
	pool := list.Policy.Pool(name)
	if pool == nil {
		return nil, fmt.Errorf("no policy defines the pool %.80q%s", name, suggest.Hint(name, list.Policy.PoolNames()))
	}
	return pool, nil
}

// whyRefused says why a GPU cannot be picked, or returns "" if it can.
func (r Request) whyRefused(g *api.GPU) string {
	if !slices.Contains(g.EligibleFor(), r.Pool) {
		return whyNotEligible(g, r.Pool)
	}
	for _, tag := range r.Tags {
		if g.Registration == nil || !slices.Contains(g.Registration.Tags, tag) {
			return fmt.Sprintf("it lacks the tag %q", tag)
		}
	}
	device := gpu.Device{UUID: g.UUID}
	totalMemory := g.Readings.Get("memory_total_bytes")
	switch {
	case !g.Up || !device.HasUUID():
		return "it cannot be read"
	case r.MinMemoryBytes > 0 && !totalMemory.Present():
		return "its memory cannot be read"
	case totalMemory.Or(0) < r.MinMemoryBytes:
		return "it has only " + text.Show("%.2f GiB", 1.0/(1<<30), totalMemory)
	case g.Readings.Get("mig_enabled").Or(0) != 0:
		return "it is in MIG mode, so CUDA cannot use it whole"
	case g.Readings.Get("compute_mode", "prohibited").Present():
		return "its compute mode is prohibited"
	}
	return whyBusy(g)
}

func whyNotEligible(g *api.GPU, pool string) string {
	if g.Policy != nil {
		for _, admission := range g.Policy.Pools {
			if admission.Pool == pool {
				return strings.Join(admission.Reasons, "; ")
			}
		}
	}
	return "it is not eligible"
}

// Some processes cannot be seen, such as those of another container. More memory in use than busyBytes, or more
// utilisation than busyRatio, shows that there is one. Older drivers count up to 1 GiB of their own as used.
const (
	busyBytes = 1 << 30
	busyRatio = 0.2
)

// whyBusy says who or what is using a GPU, or returns "" if the GPU is free.
func whyBusy(g *api.GPU) string {
	hasProcess := hasWorkingProcess(g)
	for _, workload := range g.Workloads {
		if workload.Allocated || hasProcess {
			return "it is held by " + text.Holder(workload.Holder)
		}
	}
	if hasProcess {
		return "a process is on it"
	}
	// Any process that is listed here is a display server, whose memory does not count.
	unexplainedBytes := g.Readings.Get("memory_used_bytes").Or(0)
	for _, process := range g.Processes {
		unexplainedBytes -= process.MemoryUsedBytes.Or(0)
	}
	if unexplainedBytes > busyBytes {
		return text.MiB(gpu.Some(unexplainedBytes)) + " of its memory is in use"
	}
	if g.Readings.Get("utilization_ratio").Or(0) > busyRatio {
		return "it is " + text.Use(g.Readings) + " busy"
	}
	return ""
}

// hasWorkingProcess reports whether a process other than a display server is on a GPU. If gputld shows only the number
// of processes, each of them counts.
func hasWorkingProcess(g *api.GPU) bool {
	if g.Processes == nil {
		return g.Readings.Get("processes").Or(0) > 0
	}
	return slices.ContainsFunc(g.Processes, func(p api.Process) bool { return !product.IsDisplayServer(p.Name) })
}
