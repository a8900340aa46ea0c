package health

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// The errors of Clear and Forget.
var (
	ErrNotMissing = errors.New("this GPU is not known to be missing")
	// ErrNotStored means that the change holds, but only until the process ends.
	ErrNotStored = errors.New("the change could not be stored, and lasts only until a restart")
)

func notStored(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrNotStored, err)
}

// NodeID stands for the findings that belong to no GPU, in Clear.
const NodeID = "node"

// Clear ends the findings of a GPU after a repair, and takes its links as they
// are now for the baseline. An id is an index, a UUID, a PCI address or
// NodeID. The report has what still stands, since a reading shows it again.
func (m *Monitor) Clear(id string) (*Report, error) {
	m.onSnapshot(m.sampler.Snapshot())
	return m.publish(func(j *evaluator) error {
		records, err := j.named(id)
		for _, r := range records {
			j.clear(r, time.Now())
		}
		m.examined = nil
		return err
	})
}

// Forget drops all that is known of a missing GPU, which was removed on purpose, or of one that only a log names.
// One that is registered is missed again until it is unregistered.
func (m *Monitor) Forget(id string) (*Report, error) {
	m.onSnapshot(m.sampler.Snapshot())
	return m.publish(func(j *evaluator) error {
		// Its index may have gone to another.
		gpus := j.latest.GPUs
		i := slices.IndexFunc(gpus, func(g gpu.GPU) bool { return g.Status == gpu.StatusMissing && g.Is(id) })
		strays := j.strays(j.latest)
		stray := slices.IndexFunc(strays, func(r *record) bool { return r.Device.Is(id) })
		switch {
		case i < 0 && j.latest.Find(id) != nil && (j.latest.Paused || j.latest.DriverError != nil):
			return fmt.Errorf("%w: that cannot be told in a pause or with no driver", ErrNotMissing)
		case i < 0 && j.latest.Find(id) != nil:
			return fmt.Errorf("%w: the driver still lists it, and it would be found again", ErrNotMissing)
		case i < 0 && stray < 0:
			return unknownGPU(id)
		}
		var device gpu.Device
		if i >= 0 {
			device = gpus[i].Device
		} else {
			device = strays[stray].Device
		}
		j.drop(func(r *record) bool { return r.Device.UUID == device.UUID })
		if address := device.PCIBusID; address != "" && !slices.Contains(j.Forgotten, address) {
			j.Forgotten = append(j.Forgotten, address)
		}
		m.examined = nil
		return nil
	})
}

func (j *evaluator) named(id string) ([]*record, error) {
	strays := j.strays(j.latest)
	if id == NodeID {
		return append(strays, j.Node), nil
	}
	if g := j.latest.Find(id); g != nil {
		return []*record{j.byUUID(g.UUID)}, nil
	}
	if strays = slices.DeleteFunc(strays, func(r *record) bool { return !r.Device.Is(id) }); len(strays) == 0 {
		return nil, unknownGPU(id)
	}
	return strays, nil
}

func unknownGPU(id string) error {
	return fmt.Errorf("%w: %.80q; an id is an index, a UUID or a PCI address", gpu.ErrUnknownGPU, id)
}
