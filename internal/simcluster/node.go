package simcluster

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/dcgm"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/collector/workload"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/server"
	"github.com/gputl/gputl/internal/topology"
)

// A Node is a whole gputld on simulated GPUs.
type Node struct {
	Name string
	Pool *topology.Pool
	// GPU is the first of its GPUs, and Driver its driver.
	GPU    gpu.GPU
	Driver gpu.Driver

	seed    uint64
	server  *server.Server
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

	n.server, err = server.New(server.Config{
		Source: source, Log: c.NodeLog.With("node", name), Hostname: name, PolicyDir: c.PolicyDir, Health: []health.Option{health.WithProcfs("")},
		Workload: []workload.Option{workload.WithProcfs(""), workload.WithSource(scheduler{n}, time.Minute)},
	})
	if err != nil {
		return nil, err
	}
	s := n.server
	for _, g := range collector.Groups() {
		if g.Default {
			s.Groups = append(s.Groups, g.Name)
		}
	}
	s.Token, s.TokenAdvice = c.Token, "a change needs the same --token-file for gpusim and for gputl"
	if c.DCGM {
		s.DCGM = dcgm.New(s.Sampler, dcgm.WithHostname(name), dcgm.WithWorkloads(s.Tracker.Workloads))
	}
	n.handler = http.StripPrefix(nodePath(name), s.Handler(server.Local))
	return n, nil
}

func nodePath(name string) string { return "/nodes/" + name }

func (n *Node) close() {
	n.server.CloseStores()
	_ = n.server.Sampler.Close() // No simulated call is ever stuck.
}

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
			_ = n.server.Sim.SetJob(strconv.Itoa(i), job) // A Range is within bounds.
		}
	}
	n.tenants.Store(&tenants)
	n.server.Tracker.Refresh(ctx, scheduler{}.Name())
}

// setFaults raises those that are new, and repairs the GPUs whose faults are over.
func (n *Node) setFaults(faults []fault) error {
	for _, f := range n.faults {
		if id := strconv.Itoa(f.gpu); !slices.Contains(faults, f) && f.kind != "down" {
			_ = n.server.Sim.Heal(id) // It has had a fault, so it exists.
			n.faults = slices.DeleteFunc(slices.Clone(n.faults), func(other fault) bool { return other.gpu == f.gpu })
			go func() { _, _ = n.server.Monitor.Clear(id) }() // It reads the GPUs, one of which may hang.
		}
	}
	var failure error
	for _, f := range faults {
		if !slices.Contains(n.faults, f) && f.kind != "down" {
			failure = cmp.Or(failure, n.server.Sim.Fault(strconv.Itoa(f.gpu), f.kind))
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
