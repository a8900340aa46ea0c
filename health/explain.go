package health

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
	"github.com/gputl/gputl/internal/base/xids"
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

// Explain says what an Xid, an SXid or another line of a log means.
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
	// repeat events report a fault that has been counted.
	repeat bool
}

// compare is above 0 if c is graver than other.
func (c class) compare(other class) int {
	lasting := func(c class) int {
		if c.passing {
			return 0
		}
		return 1
	}
	return cmp.Or(c.state.Compare(other.state), lasting(c)-lasting(other), c.action.Compare(other.action))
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
	switch row := rowOf(e); {
	case row != nil:
		c, meaning = classOfRow(row), row.Meaning
	case e.Kind == gpu.EventSXid:
		c, meaning = explainSXid(e)
	default:
		c, meaning = explainXid(e)
	}
	return Event{
		Time: e.Time, Kind: e.Kind, Code: e.Code, UUID: e.UUID, PCIBusID: e.PCIBusID, GPUInstance: e.GPUInstance,
		State: c.state, Action: c.action, Meaning: meaning, Origin: e.Origin, PID: e.PID, Process: e.Process, Line: e.Line,
	}, c
}

func explainXid(e gpu.Event) (class, string) {
	known := xids.Of(e.Code)
	c, meaning := [...]class{
		xids.Other: other, xids.Ignore: ignore, xids.RestartApp: restartApp, xids.MayReset: {state: Degraded, action: ResetGPU},
		xids.Reset: reset, xids.Reboot: reboot,
	}[known.Class], known.Meaning
	switch {
	case e.Code == xidRecovery:
		switch _, asked := recoveryIn(e.Detail); {
		case asked == gpu.RecoveryNone:
			c.recovered, meaning = true, "the driver no longer asks for recovery"
		case asked != "":
			c, meaning = classOfRecovery(asked), "the driver "+asksFor(asked)
		case e.Detail != "":
			c, meaning = other, meaning+", but the line does not say to what"
		}
	case e.Code >= 144 && e.Code <= 150 && e.Reason == kernlog.NamedByCleanUp:
		c = reset // The driver stops programs only for the fatal ones.
	case e.Code >= 144 && e.Code <= 150:
		var detail string
		c, detail = explainNVLink5(e.Code, e.Detail)
		meaning += detail
	}
	if e.Reason == kernlog.NamedByCleanUp {
		meaning += ". Its own line is missing, but an Xid 45 names it as the cause"
	}
	return c, fmt.Sprintf("Xid %d: %s.", e.Code, meaning)
}
