package sim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
)

var errNoDriver = &gpu.DriverError{Reason: gpu.ReasonDriverNotLoaded, Message: "the simulated kernel module is not loaded"}

// switchAddress is where the simulated NVSwitch is.
const switchAddress = "0000:05:00.0"

// FaultKind describes one kind of fault.
type FaultKind struct{ Name, Description string }

// Faults lists the kinds of fault that a Source can have.
func Faults() []FaultKind {
	kinds := []FaultKind{{"xid:N", "one Xid with the code N"}, {"sxid:N", "one fatal SXid of an NVSwitch"}}
	kinds = append(kinds, FaultKind{"log:REASON", "one line of the kernel log with no Xid, such as log:reset_required"})
	for _, f := range faults {
		kinds = append(kinds, FaultKind{f.name, f.about})
	}
	return kinds
}

// Fault breaks the GPU that id names: an index, a UUID or a PCI address. The
// kind is one of [Faults], and lasts until Heal.
func (s *Source) Fault(id, kind string) error {
	d, err := s.find(id)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if name, code, isEvent := strings.Cut(kind, ":"); isEvent && (name == "xid" || name == "sxid") {
		return s.raise(d, gpu.EventKind(name), code)
	}
	if reason, isLine := strings.CutPrefix(kind, "log:"); isLine {
		return s.logLine(d, reason)
	}
	i := slices.IndexFunc(faults, func(f fault) bool { return f.name == kind })
	if i < 0 {
		var names []string
		for _, k := range Faults() {
			names = append(names, k.Name)
		}
		return fmt.Errorf("no fault is called %.40q; there are %s", kind, strings.Join(names, ", "))
	}
	if f := faults[i]; f.needs != nil && !f.needs(d) {
		return fmt.Errorf("this %s has nothing in which %s could show", d.key, kind)
	}
	if !d.has(kind) {
		s.advanceAll()
		d.faults[kind] = s.now()
		s.forceLoads()
	}
	if kind == "unlicensed" {
		d.virtual = true
	}
	if kind == "hang" && d.hang == nil {
		d.hang = make(chan struct{})
	}
	return nil
}

func (s *Source) raise(d *device, kind gpu.EventKind, code string) error {
	n, err := strconv.Atoi(code)
	if err != nil || n < 1 || kind == gpu.EventXid && n > 999 || n > 99999 {
		return fmt.Errorf("%.20q is not a code; try xid:79 or sxid:20034", code)
	}
	e := gpu.Event{Kind: kind, Code: n, UUID: d.id.UUID, PCIBusID: d.id.PCIBusID}
	if kind == gpu.EventSXid {
		e.UUID, e.PCIBusID, e.Detail = "", switchAddress, "Fatal, simulated"
		d.faults["sxid"] = s.now()
	}
	return s.send(e)
}

func (s *Source) logLine(d *device, reason string) error {
	row := kernlog.RowNamed(reason)
	if row == nil || !row.IsFault() {
		return fmt.Errorf("%.40q is not the reason of a line; try log:reset_required or log:api_mismatch", reason)
	}
	e := gpu.Event{Kind: gpu.EventMessage, Reason: reason}
	if row.About == kernlog.AboutGPU {
		e.UUID, e.PCIBusID = d.id.UUID, d.id.PCIBusID
	}
	if row.Ends&kernlog.OnReset == 0 {
		d.faults["log"] = s.now()
	}
	return s.send(e)
}

const maxQueued = 1024

// send returns once the event has been taken in, so that what the caller does next sees it.
func (s *Source) send(e gpu.Event) error {
	switch e.Time = s.now(); {
	case s.emit != nil:
		s.emit(e)
	case len(s.queued) < maxQueued:
		s.queued = append(s.queued, e)
	default:
		return errors.New("too many simulated events are waiting to be read")
	}
	return nil
}

// Heal ends all faults of the GPU that id names, and resets it: its energy
// counter starts again. After an SXid, or a line that no reset ends, it restarts the driver.
func (s *Source) Heal(id string) error {
	d, err := s.find(id)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advanceAll()
	if d.hang != nil {
		close(d.hang)
	}
	restart := d.has("sxid") || d.has("log")
	d.hang, d.joules = nil, 0
	clear(d.faults)
	s.forceLoads()
	if restart {
		return s.send(gpu.Event{Kind: gpu.EventRestart})
	}
	return nil
}

func (d *device) has(kind string) bool {
	_, ok := d.faults[kind]
	return ok
}

func (s *Source) driverGone() bool {
	return slices.ContainsFunc(s.devices, func(d *device) bool { return d.has("no_driver") })
}

func (s *Source) advanceAll() {
	for _, d := range s.devices {
		d.advance(s.now())
	}
}

// forceLoads gives each GPU the load under which its faults show.
func (s *Source) forceLoads() {
	for _, d := range s.devices {
		d.forced = Mixed
		for _, f := range faults {
			if d.has(f.name) && f.load != Mixed {
				d.forced = f.load
			}
		}
		// A straggler needs others to fall behind.
		if slices.ContainsFunc(s.devices, func(other *device) bool { return other.name == d.name && other.has("straggler") }) {
			d.forced = Busy
		}
		d.respond()
	}
}

func (d *device) showFaults(r *gpu.Readings) {
	for i := 0; len(d.faults) > 0 && i < len(faults); i++ {
		if since, ok := d.faults[faults[i].name]; ok && faults[i].show != nil {
			faults[i].show(d, r, d.at.Sub(since).Seconds())
		}
	}
}
