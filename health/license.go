package health

// licenseCheck's advice is in driverStep, in internal/render/text/nextstep.go.
var licenseCheck = &check{
	name:        "license",
	about:       "A vGPU has no licence.",
	settings:    []*Setting{unlicensedFor},
	examine:     examineLicense,
	faults:      []simulatedFault{{kind: "unlicensed", reason: "unlicensed"}},
	replaceable: true,
}

var unlicensedFor = &Setting{
	Name:      "sustained_seconds",
	Value:     600,
	Rationale: "A vGPU may lack its licence for this long, since a guest fetches it in the minutes after it boots.",
}

func examineLicense(e *Exam) {
	licensed, known := e.GPU.Readings.Licensed.Get()
	if !known {
		return
	}
	e.failIf(!licensed, "unlicensed", func() Condition {
		c := Condition{
			State:   Degraded,
			Action:  CheckDriver,
			Message: "The vGPU has no licence. The driver slows such a GPU down once its grace period is over.",
		}
		if !e.Node.Driver.Saved {
			c.For = e.duration(unlicensedFor)
		}
		return c
	})
}
