package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// The lines of these SXids do not say how severe they are.
// The numbers are those of the driver's ctrl_dev_nvswitch.h.
var (
	// sxidsOfRecovery say that an NVSwitch or an optical module has cooled down.
	sxidsOfRecovery = []int{10005, 28002, 28004}
	// sxidsOfHeat say that an NVSwitch or an optical module is hot, and has slowed down.
	sxidsOfHeat = []int{10004, 28001}
)

// sxidRefusedWrite is a write to a register that confidential computing has locked.
const sxidRefusedWrite = 10010

// explainSXid returns the class and the meaning of an NVSwitch's error, for the xid check. An SXid counts as fatal
// unless it is known not to be, since the driver reports a halted or overheated switch without the word "fatal".
func explainSXid(e gpu.Event) (class, string) {
	subject := "the NVSwitch"
	if e.PCIBusID != "" {
		subject += " at " + e.PCIBusID
	}
	meaning := func(what string) string {
		return fmt.Sprintf("SXid %d: %s %s.", e.Code, subject, what)
	}
	text := strings.ToLower(e.Detail)
	switch {
	case strings.HasPrefix(text, "non-fatal"), strings.HasPrefix(text, "correctable"):
		return harmless, meaning("had an error, and goes on")
	case slices.Contains(sxidsOfRecovery, e.Code):
		return harmless, meaning("has cooled down")
	case strings.Contains(text, "overt"):
		// OVERT is the shutdown temperature. The text decides, since one shutdown has the code of a slowdown.
		return mustReboot, meaning("has shut down from heat")
	case slices.Contains(sxidsOfHeat, e.Code):
		slowedByHeat := class{state: Degraded, action: InspectHardware, passing: true}
		return slowedByHeat, meaning("is too hot, and has slowed down")
	case e.Code == sxidRefusedWrite:
		return noKnownCure, meaning("has refused a write in confidential mode")
	}
	return mustReboot, meaning("had a fatal error")
}
