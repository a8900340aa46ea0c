package health

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// builtIn lists the checks. A new one is a file and a row.
func builtIn() []*check {
	return []*check{
		presenceCheck, xidCheck, recoveryCheck, eccCheck, rowRemapCheck, temperatureCheck, throttleCheck,
		powerCheck, memoryCheck, pcieCheck, nvlinkCheck, fabricCheck, stragglerCheck,
	}
}

type check struct {
	name, about string
	settings    []*Setting
	examine     func(*Exam)
}

// A Setting is one threshold of a check. Its name ends in its unit.
type Setting struct {
	Name  string
	Value float64
	// Reason says why the default is what it is.
	Reason string
}

// loadedAbove is the load from which a GPU counts as at work.
const loadedAbove = 0.5

// cleanUnderLoad is a setting of each check whose faults can hide at idle.
var cleanUnderLoad = &Setting{"clean_under_load_seconds", 600, "A drained GPU that cools down has proved nothing, and ten minutes outlast a cooler's warm-up."}

// CheckInfo describes a check.
type CheckInfo struct {
	Name, Description string
	Settings          []Setting
}

// settings holds the values that differ from the defaults.
type settings map[settingKey]float64

type settingKey struct{ check, name string }

func (s settings) of(check string, setting *Setting) float64 {
	if len(s) > 0 {
		if v, ok := s[settingKey{check, setting.Name}]; ok {
			return v
		}
	}
	return setting.Value
}

func (s settings) validate() error {
	for key, v := range s {
		known := slices.ContainsFunc(builtIn(), func(c *check) bool {
			return c.name == key.check && slices.ContainsFunc(c.settings, func(s *Setting) bool { return s.Name == key.name })
		})
		switch {
		case !known:
			return fmt.Errorf("no built-in check %q has a setting %q", key.check, key.name)
		case !(v >= 0 && v <= math.MaxInt32):
			return fmt.Errorf("%s of check %s cannot be %g", key.name, key.check, v)
		}
	}
	return nil
}

func (e *Exam) value(s *Setting) float64 { return e.judge.settings.of(e.check, s) }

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
