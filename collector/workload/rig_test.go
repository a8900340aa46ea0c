//go:build linux

package workload_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/workload"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

const (
	gib    = 1 << 30
	podUID = "11111111-2222-3333-4444-555555555555"
)

// A machine has GPU-0 to GPU-3, whose minors are 2, 3, 0 and 1. GPU-3 has the MIG instances 7 and 8.
type machine struct {
	testing.TB
	*workload.Tracker
	procfs   string
	gpus     []gpu.GPU
	snapshot atomic.Pointer[gpu.Snapshot]
}

func newMachine(t testing.TB, sources ...workload.Source) *machine {
	m := &machine{TB: t, procfs: t.TempDir()}
	for i := range 4 {
		g := gpu.GPU{
			Device: gpu.Device{UUID: fmt.Sprint("GPU-", i), Index: gpu.Some(i), Minor: gpu.Some((i + 2) % 4)},
			Status: gpu.StatusUp,
		}
		g.Readings.Processes = gpu.Some([]gpu.Process{})
		g.Readings.Memory.UsedBytes = gpu.Some(9.0 * gib)
		g.Readings.UtilizationRatio = gpu.Some(0.9)
		m.gpus = append(m.gpus, g)
	}
	for _, id := range []int{7, 8} {
		instance := gpu.MIGInstance{ID: id, Devices: []gpu.MIGDevice{{UUID: fmt.Sprint("MIG-", id)}}}
		m.gpus[3].Readings.MIGInstances = append(m.gpus[3].Readings.MIGInstances, instance)
	}
	options := []workload.Option{workload.WithProcfs(m.procfs)}
	for _, s := range sources {
		options = append(options, workload.WithSource(s, time.Hour))
	}
	m.Tracker = workload.NewTracker(m, options...)
	t.Cleanup(func() { Check(m.Close()) })
	for _, s := range sources {
		m.Refresh(t.Context(), s.Name())
	}
	m.read()
	return m
}

func (m *machine) Snapshot() *gpu.Snapshot { return m.snapshot.Load() }

// read takes a new snapshot of m.gpus.
func (m *machine) read() *gpu.Snapshot {
	m.snapshot.Store(&gpu.Snapshot{Time: time.Now(), GPUs: append([]gpu.GPU{}, m.gpus...)})
	return m.Snapshot()
}

// unknownUser is an id that no machine has a name for.
const unknownUser = "3999999"

// run starts a process. With no cgroups it has ended before it is looked up.
func (m *machine) run(index int, p gpu.Process, cgroups string) {
	if cgroups != "" {
		WriteFile(m.procfs, fmt.Sprint(p.PID, "/cgroup"), cgroups+"\n")
		WriteFile(m.procfs, fmt.Sprint(p.PID, "/status"), "Uid:\t"+strings.Repeat(unknownUser+"\t", 3)+unknownUser+"\n")
	}
	r := &m.gpus[index].Readings
	r.Processes = gpu.Some(append(r.Processes.Or(nil), p))
	m.read()
}

func using(pid int, gibibytes, share float64) gpu.Process {
	return gpu.Process{PID: pid, MemoryBytes: gpu.Some(gibibytes * gib), UtilizationRatio: gpu.Some(share)}
}

// holders describes a GPU's workloads. Its test has a fake clock, on which a lookup is always waited for.
func (m *machine) holders(index int) string {
	var all []string
	for _, w := range m.Workloads(m.Snapshot())[fmt.Sprint("GPU-", index)] {
		memory := "?"
		if bytes, ok := w.MemoryBytes.Get(); ok {
			memory = fmt.Sprint(bytes / gib)
		}
		line := fmt.Sprintln(w.GPUInstance, w.Kind, w.Pod, w.Container, w.SlurmJob, w.User, w.Account,
			memory+"GiB", w.UtilizationRatio)
		all = append(all, strings.Join(strings.Fields(line), " "))
	}
	return strings.Join(all, ", ")
}

// A script is a Source that calls a function.
type script func(context.Context) (*workload.Allocations, error)

func (script) Name() string { return "script" }

func (s script) Allocations(ctx context.Context) (*workload.Allocations, error) { return s(ctx) }

func fixed(aliases map[string]gpu.Holder, claims ...workload.Claim) script {
	return func(context.Context) (*workload.Allocations, error) {
		return &workload.Allocations{Claims: claims, Aliases: aliases}, nil
	}
}

func pod(name string, devices ...string) workload.Claim {
	return workload.Claim{Holder: gpu.Holder{Kind: gpu.WorkloadPod, Namespace: "ns", Pod: name}, Devices: devices}
}

func job(id, user string, devices ...string) workload.Claim {
	holder := gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: id, User: user, Account: "acct"}
	return workload.Claim{Holder: holder, Devices: devices}
}

func containerID(digit string) string { return strings.Repeat(digit, 64) }

func inPod(digit string) string {
	return "0::/kubepods.slice/kubepods-burstable.slice" +
		"/kubepods-burstable-pod11111111_2222_3333_4444_555555555555.slice" +
		"/cri-containerd-" + containerID(digit) + ".scope"
}
