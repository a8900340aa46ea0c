package health

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/xids"
)

// An Event is an Xid or an SXid, with what it means.
type Event struct {
	// ID rises with each event of a Monitor's history.
	ID          uint64            `json:"id,omitempty"`
	Time        time.Time         `json:"time,omitzero"`
	Kind        gpu.EventKind     `json:"kind"`
	Code        int               `json:"code"`
	UUID        string            `json:"uuid"`
	PCIBusID    string            `json:"pci_bus_id"`
	GPUInstance gpu.Optional[int] `json:"gpu_instance"`
	// State and Action are what this event alone calls for.
	State   State      `json:"state"`
	Action  Action     `json:"action"`
	Meaning string     `json:"meaning"`
	Origin  gpu.Origin `json:"origin"`
	// Workloads are those that it hit. Where that cannot be narrowed down, it is all that held the GPU.
	Workloads []gpu.Holder `json:"workloads,omitempty"`
	// PID and Process are of the process that it hit. Line may name that too.
	PID     gpu.Optional[int] `json:"pid"`
	Process string            `json:"process"`
	Line    string            `json:"line"`
}

// Explain says what an Xid or an SXid means.
func Explain(e gpu.Event) Event {
	explained, _ := explain(e)
	return explained
}

// A class is what is done about an event.
type class struct {
	state  State
	action Action
	// passing findings end by themselves.
	passing bool
	// bare events lack the sub-code that would decide.
	bare bool
	// recovered events say that the driver no longer asks for recovery.
	recovered bool
}

var (
	ignore     = class{state: Healthy, action: None}
	restartApp = class{state: Healthy, action: RestartApp}
	reset      = class{state: Unhealthy, action: ResetGPU}
	reboot     = class{state: Unhealthy, action: RebootNode}
	other      = class{state: Degraded, action: None, passing: true}
)

const (
	xidContained = 94
	xidRecovery  = 154
)

func explain(e gpu.Event) (Event, class) {
	var c class
	var meaning string
	if e.Kind == gpu.EventSXid {
		c, meaning = explainSXid(e)
	} else {
		c, meaning = explainXid(e)
	}
	return Event{
		Time: e.Time, Kind: e.Kind, Code: e.Code, UUID: e.UUID, PCIBusID: e.PCIBusID, GPUInstance: e.GPUInstance,
		State: c.state, Action: c.action, Meaning: meaning, Origin: e.Origin, PID: e.PID, Process: e.Process, Line: e.Line,
	}, c
}

func explainSXid(e gpu.Event) (class, string) {
	if strings.HasPrefix(e.Detail, "Fatal") {
		return reboot, fmt.Sprintf("SXid %d: the NVSwitch at %s had a fatal error.", e.Code, e.PCIBusID)
	}
	return ignore, fmt.Sprintf("SXid %d: the NVSwitch at %s had an error, and goes on.", e.Code, e.PCIBusID)
}

func explainXid(e gpu.Event) (class, string) {
	known := xids.Of(e.Code)
	c, meaning := [...]class{
		xids.Other: other, xids.Ignore: ignore, xids.RestartApp: restartApp, xids.MayReset: {state: Degraded, action: ResetGPU},
		xids.Reset: reset, xids.Reboot: reboot,
	}[known.Class], known.Meaning
	switch {
	case e.Code == xidRecovery:
		if asked := recoveryIn(e.Detail); asked == gpu.RecoveryNone {
			c.recovered, meaning = true, "the driver no longer asks for recovery"
		} else if asked != "" {
			c = class{state: Unhealthy, action: actionFor(asked)}
			meaning = "the driver " + asksFor(asked)
		}
	case e.Code >= 144 && e.Code <= 150:
		var detail string
		c, detail = explainNVLink5(e.Code, e.Detail)
		meaning += detail
	}
	return c, fmt.Sprintf("Xid %d: %s.", e.Code, meaning)
}

// lastChange is greedy, since the start of the text can be a process's name.
var lastChange = regexp.MustCompile(`.*\bto 0x([0-9a-fA-F]{1,2})\b`)

// recoveryIn returns the action in the text of an Xid 154, by its number, or "".
func recoveryIn(detail string) gpu.RecoveryAction {
	m := lastChange.FindStringSubmatch(detail)
	if m == nil {
		return ""
	}
	code, _ := strconv.ParseUint(m[1], 16, 8)
	return cmp.Or(gpu.RecoveryActionOf(int(code)), gpu.RecoveryOther)
}
