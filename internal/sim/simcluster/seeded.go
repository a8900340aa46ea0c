package simcluster

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/sim/topology"
)

// A purpose keeps apart the random numbers that are drawn for different things.
type purpose uint64

const (
	forNode purpose = iota
	forOffset
	forJob
	forFault
)

// random returns numbers that depend only on the node and the arguments. So the state at any time can be worked out
// without going through the times before it.
func (n *Node) random(use purpose, gpuIndex int, period int64) *rand.Rand {
	const goldenRatio = 0x9e3779b97f4a7c15 // It spreads neighbouring indexes far apart.
	return rand.New(rand.NewPCG(n.seed+uint64(gpuIndex)*goldenRatio, uint64(period)<<8|uint64(use)))
}

// period divides time into periods of a length, and returns the number of the present one. Each GPU's periods have
// their own offset, so that they do not all end at once.
func (n *Node) period(gpuIndex int, elapsed, length time.Duration) int64 {
	offset := time.Duration(n.random(forOffset, gpuIndex, 0).Int64N(int64(length)))
	return int64((elapsed + offset) / length)
}

// seededTenants returns one tenant for each GPU. A node's jobs are all of one kind, and all take 1, 2 or 4 GPUs.
func (n *Node) seededTenants(workloads *topology.Workloads, elapsed time.Duration) []Tenant {
	ofNode := n.random(forNode, 0, 0)
	gpusPerJob := pick(ofNode, []int{1, 2, 4})
	kind := cmp.Or(workloads.Kind, pick(ofNode, []gpu.WorkloadKind{gpu.WorkloadPod, gpu.WorkloadSlurm}))

	tenants := make([]Tenant, n.Pool.Count)
	for first := 0; first < len(tenants); first += gpusPerJob {
		period := n.period(first, elapsed, time.Duration(workloads.Length))
		tenant := drawTenant(n.random(forJob, first, period), workloads, kind)
		for i := first; i < min(first+gpusPerJob, len(tenants)); i++ {
			tenants[i] = tenant
		}
	}
	return tenants
}

var teams = []string{"vision", "speech", "search", "research", "platform"}

// drawTenant returns a busy job, an idle job or nobody, in the shares that workloads gives.
func drawTenant(random *rand.Rand, workloads *topology.Workloads, kind gpu.WorkloadKind) Tenant {
	share := random.Float64()
	if share >= workloads.Busy+workloads.Idle {
		return Tenant{}
	}
	team := pick(random, teams)
	number := 100000 + random.IntN(900000)
	job := topology.Job{Name: strconv.Itoa(number), Account: team, User: fmt.Sprint(team, number%3)}
	if kind == gpu.WorkloadPod {
		job = topology.Job{Name: fmt.Sprint("train-", number), Namespace: team}
	}
	if share < workloads.Busy {
		low := 0.35 + 0.55*random.Float64()
		job.Utilization = topology.Range{Low: low, High: low + 0.1}
	}
	return tenantOf(job)
}

const seededFaultLength = 30 * time.Minute

// seededFaultKinds are those that any model can have.
var seededFaultKinds = []string{"xid:13", "xid:31", "xid:48", "xid:79", "xid:119", "lost", "overheat", "recovery"}

func (n *Node) seededFaults(perGPUDay float64, elapsed time.Duration) []fault {
	if perGPUDay == 0 {
		return nil
	}
	chancePerPeriod := perGPUDay * seededFaultLength.Hours() / 24
	var faults []fault
	for index := range n.Pool.Count {
		random := n.random(forFault, index, n.period(index, elapsed, seededFaultLength))
		if random.Float64() < chancePerPeriod {
			faults = append(faults, fault{gpu: index, kind: pick(random, seededFaultKinds)})
		}
	}
	return faults
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }
