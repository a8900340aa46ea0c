package gpu_test

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestImpossibleValuesAreDroppedAndCounted(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(1)
		fans := []gpu.Value{gpu.Some(1.1), gpu.Some(42949672.95)}
		s.gpus[0].id.Model = "H\xff"
		s.gpus[0].readings = gpu.Readings{
			TemperatureCelsius:       gpu.Some(345.0),
			TemperatureMarginCelsius: gpu.Some(-3.0),
			UtilizationRatio:         gpu.Some(26.19),
			PowerWatts:               gpu.Some(math.NaN()),
			EnergyJoules:             gpu.Some(math.Inf(1)),
			FanSpeedRatios:           fans,

			Memory: gpu.Memory{TotalBytes: gpu.Some(100.0), UsedBytes: gpu.Some(101.0), FreeBytes: gpu.Some(100.0)},
			ECC: gpu.ECC{
				Total: gpu.ErrorCounts{Corrected: gpu.Some(-1.0), Uncorrected: gpu.Some(float64(1 << 47))},
			},
			Processes: gpu.Some([]gpu.Process{
				{PID: 1, Name: "a\xffb", MemoryBytes: gpu.Some(float64(1 << 63))},
				{PID: 1},
			}),
			MIGInstances: []gpu.MIGInstance{{ID: 1, Activity: gpu.Activity{SMRatio: gpu.Some(7.0)}}, {ID: 1}},
		}
		g := start(t, s).Snapshot().GPUs[0]
		r := g.Readings
		for name, v := range map[string]gpu.Value{
			"temperature":    r.TemperatureCelsius,
			"utilisation":    r.UtilizationRatio,
			"power":          r.PowerWatts,
			"energy":         r.EnergyJoules,
			"second fan":     r.FanSpeedRatios[1],
			"used":           r.Memory.UsedBytes,
			"corrected":      r.ECC.Total.Corrected,
			"uncorrected":    r.ECC.Total.Uncorrected,
			"process memory": r.Processes.Or(nil)[0].MemoryBytes,
			"MIG activity":   r.MIGInstances[0].Activity.SMRatio,
		} {
			Equal(t, name, v, gpu.Value{})
		}
		Equal(t, "dropped", g.ReadErrors.Implausible, 10)
		Equal(t, "fan at 110%", r.FanSpeedRatios[0], gpu.Some(1.1))
		Equal(t, "negative margin", r.TemperatureMarginCelsius, gpu.Some(-3.0))
		Equal(t, "free", r.Memory.FreeBytes, gpu.Some(100.0))
		Equal(t, "processes", len(r.Processes.Or(nil)), 1)
		Equal(t, "MIG instances", len(r.MIGInstances), 1)
		Equal(t, "text", g.Model+r.Processes.Or(nil)[0].Name, "H\uFFFDa\uFFFDb")
		Equal(t, "the source's own slice", fans[1], gpu.Some(42949672.95))
	})
}

func TestOptionalInJSON(t *testing.T) {
	in := [2]gpu.Optional[int]{gpu.Some(0), {}}
	data := Must(json.Marshal(in))
	Equal(t, "JSON", string(data), "[0,null]")
	out := [2]gpu.Optional[int]{{}, gpu.Some(1)}
	Check(json.Unmarshal(data, &out))
	Equal(t, "round trip", out, in)
}
