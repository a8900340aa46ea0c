package health

import (
	"fmt"
	"math"
	"time"
)

// builtIn lists the checks. A new one is a file and a row.
func builtIn() []*check {
	return []*check{
		presenceCheck, xidCheck, driverLogCheck, recoveryCheck, eccCheck, rowRemapCheck, temperatureCheck, throttleCheck,
		powerCheck, memoryCheck, pcieCheck, nvlinkCheck, fabricCheck, stragglerCheck,
		infoROMCheck, licenseCheck,
	}
}

type check struct {
	name, about string
	settings    []*Setting
	examine     func(*Exam)
	// replaceable lets a site's check of the same name take this one's place. Every check that is newer than the
	// first release needs it, since a site may already have used the name.
	replaceable bool
}

// A Setting is one threshold of a check. Its name ends in its unit.
type Setting struct {
	Name  string
	Value float64
	// Rationale says why the default is what it is.
	Rationale string
}

// loadedAbove is the load from which a GPU counts as at work.
const loadedAbove = 0.5

// cleanUnderLoad is a setting of each check whose faults can hide at idle.
var cleanUnderLoad = &Setting{"clean_under_load_seconds", 600, "A drained GPU that cools down has proved nothing, and ten minutes outlast a cooler's warm-up."}

// CheckInfo describes a check.
type CheckInfo struct {
	Name, Description string
	Settings          []Setting
	// These are as in [Tuning].
	Shadow, Disabled bool
}

// maxSetting keeps a number of seconds within what a Duration holds.
const maxSetting = math.MaxInt32

func (e *Exam) value(s *Setting) float64 { return e.evaluator.rules.setting(e.check, s) }

func (e *Exam) duration(s *Setting) time.Duration { return seconds(e.value(s)) }

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// spoken writes a duration for a sentence.
func spoken(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%.0f days", d.Hours()/24)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%.0f minutes", d.Minutes())
	}
	return fmt.Sprintf("%.0f s", d.Seconds())
}
