package sim_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/internal/base/readings"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

const everyKind = "H100,H200,B200,A100,L40S,T4,RTX5070Ti,H100+mig,H200+mig,B200+mig,A100+mig"

// start must be called in a synctest bubble.
func start(t *testing.T, gpus []sim.GPU, options ...sim.Option) (*sim.Source, *gpu.Sampler) {
	source := Must(sim.NewSource(append(options, sim.WithGPUs(gpus...))...))
	sampler := gpu.NewSampler(source)
	t.Cleanup(func() { Check(sampler.Close()) })
	return source, sampler
}

func TestDefaultIsEightH100sWithFixedUUIDs(t *testing.T) {
	devices := Must(Must(sim.NewSource()).Discover(t.Context())).Devices
	Equal(t, "GPUs", len(devices), 8)
	Equal(t, "model", devices[7].Model, "NVIDIA H100 80GB HBM3")
	// Stored state is keyed by UUID, so this must never change.
	Equal(t, "UUID", devices[0].UUID, "GPU-09382c16-2795-5409-095a-bc4660f951ff")
}

func TestSeedDecidesEverything(t *testing.T) {
	run := func(seed uint64) []gpu.GPU {
		var gpus []gpu.GPU
		synctest.Test(t, func(t *testing.T) {
			_, sampler := start(t, Must(sim.ParseGPUs(everyKind)), sim.WithSeed(seed))
			time.Sleep(time.Hour)
			gpus = sampler.Snapshot().GPUs
		})
		return gpus
	}
	first := run(1)
	DeepEqual(t, "GPUs with the same seed", run(1), first)
	other := run(2)
	NotEqual(t, "UUID with another seed", other[0].UUID, first[0].UUID)
	NotEqual(t, "energy with another seed", other[0].Readings.EnergyJoules, first[0].Readings.EnergyJoules)
}

func TestReadingsAreSound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, sampler := start(t, Must(sim.ParseGPUs(everyKind)))
		before := sampler.Snapshot()
		for i := range 500 {
			time.Sleep(time.Duration(1+i%13*i%700) * time.Second)
			now := sampler.Snapshot()
			for n := range now.GPUs {
				g := &now.GPUs[n]
				r := &g.Readings
				Equal(t, g.Model+" errors", g.ReadErrors, gpu.ReadErrors{})
				sumOfParts := r.Memory.UsedBytes.Or(0) + r.Memory.FreeBytes.Or(0) + r.Memory.ReservedBytes.Or(0)
				Equal(t, g.Model+" memory", sumOfParts, r.Memory.TotalBytes.Or(-1))
				AtMost(t, g.Model+" power", r.PowerWatts.Or(math.Inf(1)), r.PowerLimitWatts.Or(0))
				wantCountersRise(t, &before.GPUs[n].Readings, r)
			}
			before = now
		}
	})
}

func wantCountersRise(t *testing.T, before, now *gpu.Readings) {
	for _, group := range readings.Groups {
		for _, f := range group.Families {
			for _, s := range f.Series {
				earlier := s.Get(before)
				later := s.Get(now)
				if strings.HasSuffix(f.Name, "_total") && later.Or(-1) < earlier.Or(-1) {
					t.Fatalf("%s%v fell from %v to %v", f.Name, s.LabelValues, earlier, later)
				}
			}
		}
	}
}

func TestPowerHeatAndClocksFollowTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, sampler := start(t, []sim.GPU{
			{Model: "L40S", Load: sim.Idle},
			{Model: "L40S", Load: sim.Busy},
			{Model: "L40S", Load: sim.Busy, PowerLimitWatts: 200},
		})
		before := sampler.Snapshot().GPUs[2].Readings.EnergyJoules.Or(0)
		time.Sleep(10 * time.Minute)
		g := sampler.Snapshot().GPUs
		idle, busy, capped := g[0].Readings, g[1].Readings, g[2].Readings
		for name, order := range map[string][3]gpu.Value{
			"power": {idle.PowerWatts, capped.PowerWatts, busy.PowerWatts},
			"heat":  {idle.TemperatureCelsius, capped.TemperatureCelsius, busy.TemperatureCelsius},
			"clock": {idle.ClockHertz.SM, capped.ClockHertz.SM, busy.ClockHertz.SM},
		} {
			if order[0].Or(0) >= order[1].Or(0) || order[1].Or(0) >= order[2].Or(0) {
				t.Errorf("%s when idle, capped and busy = %v", name, order)
			}
		}
		Equal(t, "energy at the cap", capped.EnergyJoules, gpu.Some(before+200*600))
		Equal(t, "time at the cap", capped.ThrottledSeconds.SWPowerCap, gpu.Some(600.0))
		Equal(t, "PCIe generation at idle", idle.PCIe.Generation, gpu.Some(1.0))
	})
}

func TestFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, sampler := start(t, Must(sim.ParseGPUs("H100:4")))
		scrape := func() Scrape {
			time.Sleep(time.Second)
			return Gather(t, collector.New(sampler))
		}
		for id, kind := range []string{"lost", "hang", "xid:79"} {
			Check(source.Fault(fmt.Sprint(id), kind))
		}
		s := scrape()
		s.Want(t, "gpu_up", 0, 0, 1, 1)
		s.Want(t, "gpu_error gpu=1 reason=hung", 1)
		s.Want(t, "gpu_xid_errors_total gpu=2 xid=79", 1)
		Check(source.Heal("0"))
		Check(source.Heal("1"))
		scrape().Want(t, "gpu_up", 1, 1, 1, 1)

		ErrorIs(t, "error for an unknown GPU", source.Fault("9", "lost"), gpu.ErrUnknownGPU)
		for kind, want := range map[string]string{
			"melt":          "no fault is called",
			"xid:":          "is not a code",
			"xid:-1":        "is not a code",
			"xid:1000":      "is not a code",
			"log:melt":      "is not a fault that a log can show",
			"retired_pages": "this H100 cannot have the fault retired_pages",
		} {
			ErrorContains(t, "error for "+kind, source.Fault("0", kind), want)
		}
	})
}

func TestParseGPUs(t *testing.T) {
	idleMIG := sim.GPU{Model: "h100", MIG: true, Load: sim.Idle}
	DeepEqual(t, "GPUs", Must(sim.ParseGPUs("h100+MIG+idle:2, T4")), []sim.GPU{idleMIG, idleMIG, {Model: "T4"}})
	for list, want := range map[string]string{
		"":        "the models are",
		"V100":    "the models are",
		"T4+mig":  "no MIG",
		"T4:0":    "count",
		"T4:x":    "count",
		"T4+fast": "not mig",
	} {
		_, err := sim.ParseGPUs(list)
		ErrorContains(t, fmt.Sprintf("error for %q", list), err, want)
	}
}
