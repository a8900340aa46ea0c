package allocate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/cli/allocate"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// machine has GPUs a to h, ranked in that order, on the NUMA nodes given.
func machine(numa string) api.GPUList {
	list := api.GPUList{Policy: &api.Policy{Pools: []api.Pool{{Name: "p"}}}}
	for i, node := range numa {
		id := string(rune('a' + i))
		list.Policy.Pools[0].Members = append(list.Policy.Pools[0].Members, id)
		g := api.GPU{
			UUID:      id,
			PCIBusID:  id,
			Up:        true,
			NUMANode:  gpu.Some(int(node)),
			Processes: []api.Process{},
			Readings:  api.Readings{"memory_total_bytes": 100.0},
			Policy:    &api.PolicyOutcome{Pools: []api.Admission{{Pool: "p", Eligible: true}}},
		}
		// The list is in reverse, so that only the pool's rank can explain the order of a result.
		list.GPUs = append([]api.GPU{g}, list.GPUs...)
	}
	return list
}

func pick(list api.GPUList, r allocate.Request) string {
	r.Pool = "p"
	result, err := allocate.Pick(list, r)
	if err != nil {
		return fmt.Sprint(result.Refused)
	}
	return strings.TrimSpace(result.CUDAVisibleDevices + " " + result.Share)
}

func TestCloseSetsComeFirst(t *testing.T) {
	list := machine("01011")
	wantByCount := map[int]string{1: "a", 2: "a,c numa_node", 3: "b,d,e numa_node", 4: "a,b,c,d", 6: "[]"}
	for count, want := range wantByCount {
		Equal(t, "by NUMA node", pick(list, allocate.Request{Count: count}), want)
	}
	list.Find("c").NVLinkPeers = []string{"e"}
	list.Find("e").NVLinkPeers = []string{"c"}
	Equal(t, "a bridged pair", pick(list, allocate.Request{Count: 2}), "c,e nvlink")
	Equal(t, "more than a pair", pick(list, allocate.Request{Count: 3}), "b,d,e numa_node")
	for _, id := range "abd" {
		r := list.Find(string(id)).Readings
		r["nvlink_switch_links"] = 18.0
		r["nvlink_links"] = map[string]any{"sleeping": 18.0}
	}
	Equal(t, "on a switch", pick(list, allocate.Request{Count: 3}), "a,b,d nvlink")
}

func TestWhatIsFree(t *testing.T) {
	idleJob := gpu.Workload{Holder: gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: "7"}, Allocated: true}
	for want, change := range map[string]func(*api.GPU){
		"[{a it is held by job 7}]": func(g *api.GPU) { g.Workloads = []gpu.Workload{idleJob} },
		"[{a a process is on it}]":  func(g *api.GPU) { g.Processes = []api.Process{{Name: "train"}} },
		"[{a 2048 MiB of its memory is in use}]": func(g *api.GPU) {
			g.Readings["memory_used_bytes"] = float64(2 << 30)
		},
		"[{a it is 90% busy}]": func(g *api.GPU) { g.Readings["utilization_ratio"] = 0.9 },
		"[{a its compute mode is prohibited}]": func(g *api.GPU) {
			g.Readings["compute_mode"] = map[string]any{"prohibited": 1.0}
		},
		"[{a it cannot be read}]": func(g *api.GPU) { g.Up = false },
		"a": func(g *api.GPU) {
			g.Processes = []api.Process{{Name: "/usr/lib/xorg/Xorg", MemoryUsedBytes: gpu.Some(2e9)}}
			g.Readings["memory_used_bytes"] = 2e9
			g.Workloads = []gpu.Workload{{Holder: gpu.Holder{Kind: gpu.WorkloadUser, User: "root"}}}
		},
	} {
		list := machine("0")
		change(&list.GPUs[0])
		Equal(t, "result", pick(list, allocate.Request{Count: 1, MinMemoryBytes: 100}), want)
	}
}
