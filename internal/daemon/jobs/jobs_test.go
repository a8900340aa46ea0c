package jobs

import (
	"fmt"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestSummary(t *testing.T) {
	var l Ledger
	now := time.Unix(1e9, 0)
	holder := func(id string) gpu.Holder { return gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: id} }
	after := func(seconds int, use, memory, joules float64, jobs ...string) {
		now = now.Add(time.Duration(seconds) * time.Second)
		g := gpu.GPU{Device: gpu.Device{UUID: "a"}, Readings: gpu.Readings{EnergyJoules: gpu.Some(joules)}}
		for _, id := range jobs {
			g.Workloads = append(g.Workloads, gpu.Workload{
				Holder:           holder(id),
				UtilizationRatio: gpu.Some(use),
				MemoryBytes:      gpu.Some(memory),
			})
		}
		l.Add(&gpu.Snapshot{Time: now, GPUs: []gpu.GPU{g}})
	}
	during := now.Add(15 * time.Second)
	events := []health.Event{
		{Time: during, UUID: "a", Code: 31, Workloads: []gpu.Holder{holder("1")}},
		{Time: during, UUID: "a", Code: 13, Workloads: []gpu.Holder{holder("9")}},
		{Time: during, Kind: gpu.EventSXid, Code: 26006, Workloads: []gpu.Holder{holder("9"), holder("1")}},
	}
	describe := func(id string) string {
		job := l.Summary(id, events)
		g := job.GPUs[0]
		return fmt.Sprintln(job.Seconds, g.UtilizationRatio, g.PeakMemoryBytes, g.EnergyJoules, g.Xids)
	}
	after(0, 0, 0, 500)
	after(10, 1, 1, 1000, "1")
	after(30, 1, 8, 1300, "1")
	after(10, 0, 2, 50, "1") // The counter has started again.
	after(10, 0, 2, 150, "1")
	after(10, 0, 0, 900)
	Equal(t, "a job that has ended", describe("1"), "50 0.6 8 400 map[31:1]\n")
	Equal(t, "its SXids", fmt.Sprint(l.Summary("1", events).GPUs[0].SXids), "map[26006:1]")

	after(10, 1, 1, 1000, "1", "2")
	after(10, 0.5, 1, 2000, "1")
	Equal(t, "the same, requeued to a shared GPU", describe("1"), "10 0.5 1  map[]\n")
	after(600, 0, 0, 0)
	Equal(t, "GPUs of a job long gone", len(l.Summary("2", nil).GPUs), 0)
}
