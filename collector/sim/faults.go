package sim

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

type faults struct {
	lost bool
	hang chan struct{} // Not nil while reads hang. Closing it releases them.
}

// Fault breaks the GPU that id names: an index, a UUID or a PCI address. The
// kind is "lost" or "hang", which last until Heal, or one Xid, as in "xid:79".
func (s *Source) Fault(id, kind string) error {
	d, err := s.find(id)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch code, isXid := strings.CutPrefix(kind, "xid:"); {
	case isXid:
		return s.raise(d, code)
	case kind == "lost":
		d.faults.lost = true
	case kind != "hang":
		return fmt.Errorf("no fault is called %q; there are lost, hang and xid:N", kind)
	case d.faults.hang == nil:
		d.faults.hang = make(chan struct{})
	}
	return nil
}

func (s *Source) raise(d *device, code string) error {
	xid, err := strconv.Atoi(code)
	if err != nil || xid < 1 || xid > 999 {
		return fmt.Errorf("%q is not an Xid; try xid:79", code)
	}
	select {
	case s.events <- gpu.Event{Time: s.now(), Kind: gpu.EventXid, Code: xid, UUID: d.id.UUID, PCIBusID: d.id.PCIBusID}:
		return nil
	default:
		return errors.New("too many simulated events are waiting to be read")
	}
}

// Heal ends all faults of the GPU that id names.
func (s *Source) Heal(id string) error {
	d, err := s.find(id)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.faults.hang != nil {
		close(d.faults.hang)
	}
	d.faults = faults{}
	return nil
}
