package simcluster

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/collector/workload"
	"github.com/gputl/gputl/internal/sim/topology"
)

// A Node is a whole gputld on simulated GPUs.
type Node struct {
	Name string
	Pool *topology.Pool
	// GPU is the first of its GPUs, and Driver its driver.
	GPU    gpu.GPU
	Driver gpu.Driver

	seed    uint64
	source  *sim.Source
	daemon  Daemon
	handler http.Handler
	down    atomic.Bool
	// tenants has one for each GPU.
	tenants atomic.Pointer[[]Tenant]
	// faults belongs to the scenario.
	faults []fault
}

// A Tenant is who holds one GPU, and what it does there. The zero Tenant is nobody.
type Tenant struct {
	gpu.Holder
	Utilization topology.Range
}

// A fault of the kind "down" is the exporter's.
type fault struct {
	gpu  int
	kind string
}

func (c *Cluster) newNode(name string, pool *topology.Pool) (*Node, error) {
	n := &Node{Name: name, Pool: pool, seed: topology.Seed(c.Seed + "/" + name)}
	n.tenants.Store(new(make([]Tenant, pool.Count)))
	gpus := pool.GPUs()
	for i := range gpus {
		gpus[i].Load = sim.Idle
	}
	source, err := sim.NewSource(sim.WithGPUs(gpus...), sim.WithSeed(n.seed))
	if err != nil {
		return nil, err
	}
	inventory, _ := source.Discover(context.Background()) // Neither fails before there is a fault.
	n.GPU.Device, n.Driver = inventory.Devices[0], inventory.Driver
	n.GPU.Readings, _ = source.Read(context.Background(), n.GPU.Device)

	n.source = source
	n.daemon, err = c.StartDaemon(Machine{Name: name, GPUs: source, Scheduler: scheduler{n}, Log: c.NodeLog.With("node", name)})
	if err != nil {
		return nil, err
	}
	n.handler = http.StripPrefix(nodePath(name), n.daemon)
	return n, nil
}

func nodePath(name string) string { return "/nodes/" + name }

// Tenants returns who holds each GPU. It must not be changed.
func (n *Node) Tenants() []Tenant { return *n.tenants.Load() }

// Assign says who holds each GPU from now on. It must not overlap another call for the node.
func (n *Node) Assign(ctx context.Context, tenants []Tenant) {
	before := n.Tenants()
	if slices.Equal(before, tenants) {
		return
	}
	for i, t := range tenants {
		job := sim.Job{LowRatio: t.Utilization.Low, HighRatio: t.Utilization.High}
		if t.Utilization.High > 0 {
			job.MemoryRatio = 0.3 + 0.6*t.Utilization.High
		}
		if t != before[i] {
			_ = n.source.SetJob(strconv.Itoa(i), job) // A Range is within bounds.
		}
	}
	n.tenants.Store(&tenants)
	n.daemon.RefreshWorkloads(ctx)
}

// setFaults raises those that are new, and repairs the GPUs whose faults are over.
func (n *Node) setFaults(faults []fault) error {
	for _, f := range n.faults {
		if id := strconv.Itoa(f.gpu); !slices.Contains(faults, f) && f.kind != "down" {
			_ = n.source.Heal(id) // It has had a fault, so it exists.
			n.faults = slices.DeleteFunc(slices.Clone(n.faults), func(other fault) bool { return other.gpu == f.gpu })
			go func() { _, _ = n.daemon.Monitor().Clear(id) }() // It reads the GPUs, one of which may hang.
		}
	}
	var failure error
	for _, f := range faults {
		if !slices.Contains(n.faults, f) && f.kind != "down" {
			failure = cmp.Or(failure, n.source.Fault(strconv.Itoa(f.gpu), f.kind))
		}
	}
	n.faults = faults
	n.down.Store(slices.ContainsFunc(faults, func(f fault) bool { return f.kind == "down" }))
	return failure
}

// A scheduler is a node's source of workloads.
type scheduler struct{ node *Node }

func (scheduler) Name() string { return "simulator" }

func (s scheduler) Allocations(context.Context) (*workload.Allocations, error) {
	all := &workload.Allocations{}
	for i, t := range s.node.Tenants() {
		var devices []string
		for _, slice := range s.node.GPU.Readings.MIGInstances {
			devices = append(devices, fmt.Sprint(i, ".", slice.ID))
		}
		if devices == nil {
			devices = []string{strconv.Itoa(i)}
		}
		if t.Kind != "" {
			all.Claims = append(all.Claims, workload.Claim{Holder: t.Holder, Devices: devices})
		}
	}
	return all, nil
}
