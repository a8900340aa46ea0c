package simcluster

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/internal/sim/topology"
)

// checkScript finds what would otherwise fail, or silently not happen, hours into a run.
func (c *Cluster) checkScript() error {
	check := func(node, kind string, gpus ...int) error {
		n := c.Node(node)
		if n == nil {
			return fmt.Errorf("there is no node %q; one is called after its pool, as in %s-0", node, c.Topology.Pools[0].Name)
		}
		if len(gpus) == 0 || slices.Min(gpus) < 0 || slices.Max(gpus) >= n.Pool.Count {
			return fmt.Errorf("the GPUs of %s are 0 to %d", node, n.Pool.Count-1)
		}
		scratch, err := sim.NewSource(sim.WithGPUs(n.Pool.GPUs()[0]))
		if err != nil || kind == "down" {
			return err
		}
		return scratch.Fault("0", kind)
	}
	for i, job := range c.Topology.Scenario.Jobs {
		if err := check(job.Node, "down", job.GPUs...); err != nil {
			return fmt.Errorf("simulation.jobs[%d]: %w", i, err)
		}
	}
	for i, f := range c.Topology.Scenario.Faults {
		if err := check(f.Node, f.Kind, f.GPU); err != nil {
			return fmt.Errorf("simulation.faults[%d]: %w", i, err)
		}
	}
	return nil
}

// Step brings all nodes to a time since the start. What happens when depends on the seed alone.
func (c *Cluster) Step(ctx context.Context, elapsed time.Duration, withJobs bool) {
	for _, n := range c.Nodes() {
		if withJobs {
			n.Assign(ctx, c.tenantsAt(n, elapsed))
		}
		if err := n.setFaults(c.faultsAt(n, elapsed)); err != nil {
			c.Log.Warn("cannot raise a fault", "node", n.Name, "err", err)
		}
	}
}

// dice returns numbers that depend only on the node and on what they are for.
func (n *Node) dice(purpose, place int, slot int64) *rand.Rand {
	return rand.New(rand.NewPCG(n.seed+uint64(place)*0x9e3779b97f4a7c15, uint64(slot)<<8|uint64(purpose)))
}

const (
	forNode = iota
	forOffset
	forJob
	forFault
)

// slot divides time into spans of a length, which do not all end at once.
func (n *Node) slot(place int, elapsed, length time.Duration) int64 {
	return int64((elapsed + time.Duration(n.dice(forOffset, place, 0).Int64N(int64(length)))) / length)
}

var teams = []string{"vision", "speech", "search", "research", "platform"}

func (c *Cluster) tenantsAt(n *Node, elapsed time.Duration) []Tenant {
	s, tenants := &c.Topology.Scenario, make([]Tenant, n.Pool.Count)
	own := n.dice(forNode, 0, 0)
	size, kind := 1<<own.IntN(3), cmp.Or(s.Workloads.Kind, []gpu.WorkloadKind{gpu.WorkloadPod, gpu.WorkloadSlurm}[own.IntN(2)])
	for first := 0; first < len(tenants); first += size {
		dice := n.dice(forJob, first, n.slot(first, elapsed, time.Duration(s.Workloads.Length)))
		pick, team, number := dice.Float64(), teams[dice.IntN(len(teams))], 100000+dice.IntN(900000)
		if pick >= s.Workloads.Busy+s.Workloads.Idle {
			continue
		}
		job := topology.Job{Name: strconv.Itoa(number), Account: team, User: fmt.Sprint(team, number%3)}
		if kind == gpu.WorkloadPod {
			job = topology.Job{Name: fmt.Sprint("train-", number), Namespace: team}
		}
		if low := 0.35 + 0.55*dice.Float64(); pick < s.Workloads.Busy {
			job.Utilization = topology.Range{Low: low, High: low + 0.1}
		}
		for i := first; i < min(first+size, len(tenants)); i++ {
			tenants[i] = tenantOf(job)
		}
	}
	for number, job := range s.Jobs {
		if job.Node == n.Name && job.Holds(elapsed) {
			job.Name = cmp.Or(job.Name, strconv.Itoa(number+1))
			for _, i := range job.GPUs {
				tenants[i] = tenantOf(job)
			}
		}
	}
	return tenants
}

func tenantOf(job topology.Job) Tenant {
	if job.Namespace != "" {
		return Tenant{gpu.Holder{Kind: gpu.WorkloadPod, Namespace: job.Namespace, Pod: job.Name, Container: "main"}, job.Utilization}
	}
	return Tenant{gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: job.Name, User: job.User, Account: job.Account, Partition: "gpu"}, job.Utilization}
}

// seededFor is how long a seeded fault lasts.
const seededFor = 30 * time.Minute

// seededKinds are those that any model can have.
var seededKinds = []string{"xid:13", "xid:31", "xid:48", "xid:79", "xid:119", "lost", "overheat", "recovery"}

func (c *Cluster) faultsAt(n *Node, elapsed time.Duration) (faults []fault) {
	s := &c.Topology.Scenario
	for _, f := range s.Faults {
		if f.Node == n.Name && f.Holds(elapsed) {
			faults = append(faults, fault{f.GPU, f.Kind})
		}
	}
	for i := 0; s.FaultsPerGPUDay > 0 && i < n.Pool.Count; i++ {
		if dice := n.dice(forFault, i, n.slot(i, elapsed, seededFor)); dice.Float64() < s.FaultsPerGPUDay*seededFor.Hours()/24 {
			faults = append(faults, fault{i, seededKinds[dice.IntN(len(seededKinds))]})
		}
	}
	return faults
}
