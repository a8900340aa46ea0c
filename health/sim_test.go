package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/internal/dev/testkit"
)

// Each machine has four GPUs of one kind, and is judged every 10 s.
func TestNoFalseAlarmInAThousandGPUDaysAtLength(t *testing.T) {
	kinds := testkit.Must(sim.ParseGPUs("H100,H200,B200,A100,L40S,T4,RTX5070Ti,H100+mig,B200+mig,A100+mig"))
	lowCap := map[string]float64{"T4": 60, "RTX5070Ti": 250}
	const gpusPerMachine, loads = 4, 5
	steps := testkit.Length(1000 * 24 * 360 / (len(kinds) * loads * gpusPerMachine))
	for seed, kind := range kinds {
		for _, load := range [loads]string{"", "idle", "bursty", "busy", "capped"} {
			t.Run(fmt.Sprint(kind.Model, " ", kind.MIG, " ", load), func(t *testing.T) {
				t.Parallel()
				kind := kind
				kind.Load = sim.Load(strings.TrimPrefix(load, "capped"))
				gpus := slices.Repeat([]sim.GPU{kind}, gpusPerMachine)
				if load == "capped" { // All but one, which the others then trail.
					for i := range gpus {
						if gpus[i].Load = sim.Busy; i > 0 {
							gpus[i].PowerLimitWatts = cmp.Or(lowCap[kind.Model], 200)
						}
					}
				}
				now := time.Unix(1_800_000_000, 0)
				source := testkit.Must(sim.NewSource(sim.WithGPUs(gpus...), sim.WithSeed(uint64(seed)), sim.WithClock(func() time.Time { return now })))
				inventory := testkit.Must(source.Discover(t.Context()))
				j := newEvaluator(testkit.Must(newConfig(nil)), nil)
				s := &gpu.Snapshot{Driver: inventory.Driver, GPUs: make([]gpu.GPU, len(gpus))}
				for range steps {
					now = now.Add(judgeEvery)
					s.Time = now
					for i, d := range inventory.Devices {
						s.GPUs[i] = gpu.GPU{Device: d, Status: gpu.StatusUp, Readings: testkit.Must(source.Read(t.Context(), d))}
					}
					j.examine(s)
					if report := j.report(now); report.Node.State != Healthy || len(j.failures) > 0 {
						t.Fatalf("%+v %v", report.GPUs, j.failures)
					}
				}
			})
		}
	}
}

func TestSimulatorRaisesAFaultForEveryCheck(t *testing.T) {
	want := map[string]string{
		"log:reset_required": "driver_log/reset_required", "log:reboot_required": "driver_log/reboot_required",
		"xid:79": "xid/xid_79", "sxid:20034": "xid/sxid_20034", "lost": "presence/lost", "hang": "presence/hung", "no_driver": "presence/no_driver",
		"missing": "presence/missing", "errors": "presence/failed", "hot_memory": "temperature/memory_too_hot",
		"recovery": "recovery/recovery_action", "ecc": "ecc/uncorrected", "ecc_storm": "ecc/corrected_storm", "sram": "ecc/sram_threshold",
		"remap_pending": "row_remap/remap_pending", "remap_failed": "row_remap/remap_failed", "retired_pages": "row_remap/retired_pages",
		"overheat": "temperature/too_hot", "near_shutdown": "temperature/near_shutdown", "thermal_slowdown": "throttle/slowdown", "power_brake": "throttle/slowdown",
		"overdraw": "power/over_limit", "leak": "memory/held_by_no_process",
		"pcie_slow": "pcie/slow_link", "pcie_narrow": "pcie/narrow_link", "pcie_replays": "pcie/replays",
		"nvlink_down": "nvlink/links_down", "nvlink_errors": "nvlink/link_errors",
		"fabric_failed": "fabric/registration_failed", "fabric_stuck": "fabric/not_registered", "fabric_unhealthy": "fabric/fabric_unhealthy",
		"fabric_limited": "fabric/fabric_limited", "fabric_excluded": "fabric/excluded", "straggler": "straggler/slow_clock",
		"inforom": "inforom/corrupt", "unlicensed": "license/unlicensed",
	}
	testkit.Equal(t, "kinds, of which log has two samples", len(want)-1, len(sim.Faults()))
	for kind, finding := range want {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				id := cmp.Or(map[string]string{"retired_pages": "3", "hot_memory": "4"}[kind], "0")
				source := testkit.Must(sim.NewSource(sim.WithGPUs(testkit.Must(sim.ParseGPUs("H100:3,T4,A100"))...)))
				sampler := gpu.NewSampler(source)
				defer func() { testkit.Check(sampler.Close()) }()
				m := testkit.Must(NewMonitor(sampler))
				defer func() { testkit.Check(m.Close()) }()
				time.Sleep(time.Minute)

				testkit.Check(source.Fault(id, kind))
				time.Sleep(11 * time.Minute)
				report := m.Report()
				first := slices.Concat(report.GPUs[report.Snapshot.Find(id).UUID].Findings, report.Node.Findings, []Finding{{}})[0]
				testkit.Equal(t, "finding", first.Check+"/"+first.Reason, finding)

				testkit.Check(source.Heal(id))
				time.Sleep(2 * time.Hour)
				testkit.Equal(t, "state after healing", m.Report().Node.State, Healthy)
			})
		})
	}
}
