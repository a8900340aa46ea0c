package health

import "fmt"

var (
	stormRate = &Setting{"storm_errors_per_minute", 1000, "Sound memory corrects a few errors a week. A stuck bit that is read often gives thousands a second."}
	stormHold = &Setting{"storm_hold_seconds", 3600, "A storm stops when the job leaves the bad address, not because the memory has mended."}
)

var eccCheck = &check{
	name: "ecc", about: "Uncorrected memory errors, too many SRAM errors, or a storm of corrected ones.",
	settings: []*Setting{stormRate, stormHold},
	examine: func(e *Exam) {
		ecc, r := &e.GPU.Readings.ECC, e.record
		want, stated := e.expected().ECC.Get()
		if on, ok := ecc.Enabled.Get(); ok || !stated {
			e.judgeIf(stated && on != want, "wrong_mode", func() Condition {
				if want {
					return Condition{Action: None, Message: "ECC is off, where policy expects it on. Run nvidia-smi -e 1, and reset the GPU."}
				}
				return Condition{Action: None, Message: "ECC is on, where policy expects it off. Run nvidia-smi -e 0, and reset the GPU."}
			})
		}
		if count, ok := ecc.Total.Uncorrected.Get(); ok {
			contained := r.Contained.explains(count, e.Node.Time)
			e.judgeIf(count > 0, "uncorrected", func() Condition {
				c := Condition{State: Unhealthy, Action: ResetGPU, Message: fmt.Sprintf("Uncorrected ECC errors since the driver was loaded: %.0f.", count)}
				if contained && r.find(xid, "xid_48") == nil && r.find(xid, "xid_95") == nil && r.find(xid, "xid_140") == nil {
					c.State, c.Message = Degraded, c.Message+" The GPU contained them (Xid 94), so other programs are safe."
				}
				return c
			})
		}
		if exceeded, ok := ecc.SRAMThresholdExceeded.Get(); ok {
			e.judgeIf(exceeded, "sram_threshold", func() Condition {
				return Condition{State: Unhealthy, Action: ReplaceGPU, Message: "SRAM errors have passed NVIDIA's threshold for replacement."}
			})
		}
		if count, ok := ecc.Total.Corrected.Get(); ok {
			rate := r.corrected.perMinute(e.Node.Time, count)
			e.judgeIf(rate > 0 && rate >= e.value(stormRate), "corrected_storm", func() Condition {
				return Condition{Hold: e.duration(stormHold), Message: fmt.Sprintf("ECC corrected %.0f errors in a minute.", rate)}
			})
		}
	},
}
