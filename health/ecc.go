package health

import "fmt"

var eccCheck = &check{
	name: "ecc",
	about: "The GPU has uncorrected memory errors, too many SRAM errors or a storm of corrected errors, " +
		"or its ECC mode is not the one that a policy expects.",
	settings: []*Setting{stormRate, stormHold},
	examine:  examineECC,
	faults: []simulatedFault{
		{kind: "ecc", reason: "uncorrected"},
		{kind: "sram", reason: "sram_threshold"},
		{kind: "ecc_storm", reason: "corrected_storm"},
	},
}

var (
	stormRate = &Setting{
		Name:  "storm_errors_per_minute",
		Value: 1000,
		Rationale: "This many corrected errors in a minute are a storm. Sound memory corrects a few errors a week, " +
			"and a stuck bit that is read often gives thousands a second.",
	}
	stormHold = &Setting{
		Name:  "storm_hold_seconds",
		Value: 3600,
		Rationale: "The finding stays for this long after a storm. " +
			"A storm stops when the job leaves the bad address, not because the memory has mended.",
	}
)

func examineECC(e *Exam) {
	examineECCMode(e)
	examineUncorrectedErrors(e)
	examineSRAMThreshold(e)
	examineCorrectedErrors(e)
}

func examineECCMode(e *Exam) {
	wantOn, hasExpectation := e.expected().ECC.Get()
	on, known := e.GPU.Readings.ECC.Enabled.Get()
	if hasExpectation && !known {
		return
	}
	e.failIf(hasExpectation && on != wantOn, "wrong_mode", func() Condition {
		message := "ECC is on, where policy expects it off. Run nvidia-smi -e 0, and reset the GPU."
		if wantOn {
			message = "ECC is off, where policy expects it on. Run nvidia-smi -e 1, and reset the GPU."
		}
		return Condition{State: Degraded, Action: None, Message: message}
	})
}

func examineUncorrectedErrors(e *Exam) {
	count, known := e.GPU.Readings.ECC.Total.Uncorrected.Get()
	if !known {
		return
	}
	contained := e.record.Contained.explains(count, e.Node.Time)
	e.failIf(count > 0, "uncorrected", func() Condition {
		c := Condition{
			State:   Unhealthy,
			Action:  ResetGPU,
			Message: fmt.Sprintf("Uncorrected ECC errors since the driver was loaded: %.0f.", count),
		}
		if contained && !hasUncontainedErrorXid(e.record) {
			c.State = Degraded
			c.Message += " The GPU contained them (Xid 94), so other programs are safe."
		}
		return c
	})
}

// hasUncontainedErrorXid reports whether an Xid says that a memory error was not kept to one program.
func hasUncontainedErrorXid(r *record) bool {
	return r.find(xid, "xid_48") != nil || r.find(xid, "xid_95") != nil || r.find(xid, "xid_140") != nil
}

func examineSRAMThreshold(e *Exam) {
	exceeded, known := e.GPU.Readings.ECC.SRAMThresholdExceeded.Get()
	if !known {
		return
	}
	e.failIf(exceeded, "sram_threshold", func() Condition {
		return Condition{
			State:   Unhealthy,
			Action:  ReplaceGPU,
			Message: "SRAM errors have passed NVIDIA's threshold for replacement.",
		}
	})
}

func examineCorrectedErrors(e *Exam) {
	count, known := e.GPU.Readings.ECC.Total.Corrected.Get()
	if !known {
		return
	}
	rate := e.record.corrected.perMinute(e.Node.Time, count)
	isStorm := rate > 0 && rate >= e.value(stormRate)
	e.failIf(isStorm, "corrected_storm", func() Condition {
		return Condition{
			State:   Degraded,
			Action:  InspectHardware,
			Message: fmt.Sprintf("ECC corrected %.0f errors in a minute.", rate),
			Hold:    e.duration(stormHold),
		}
	})
}
