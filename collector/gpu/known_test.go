package gpu_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

var errUnknown = errors.New("unknown error")

func TestIdentityAtStart(t *testing.T) {
	bus := []string{address(0), address(1), address(2)}
	for name, c := range map[string]struct {
		prepare func(*stub)
		want    string
	}{
		"a nameless GPU is placed by the bus": {
			func(s *stub) { s.expected, s.gpus[1].idErr = bus, errUnknown },
			"0:GPU-a:up 1:pci:0000:11:00.0:failed 2:GPU-c:up",
		},
		"with no bus it has only its index": {
			func(s *stub) { s.gpus[1].idErr = gpu.ErrLost },
			"0:GPU-a:up 1:index:1:lost 2:GPU-c:up",
		},
		"an address is not guessed": {
			func(s *stub) { s.expected, s.gpus[1].idErr = slices.Concat(bus, []string{address(3)}), errUnknown },
			"0:GPU-a:up 1:index:1:failed 2:GPU-c:up",
		},
		"a GPU that only the bus has": {
			func(s *stub) { s.expected, s.gpus = bus, slices.Delete(s.gpus, 1, 2) },
			"0:GPU-a:up 1:GPU-c:up :pci:0000:11:00.0:missing",
		},
		"one UUID for all, as in an anonymous report": {
			func(s *stub) { s.gpus[1].id.UUID, s.gpus[2].id.UUID = "GPU-a", "GPU-a" },
			"0:GPU-a:up 1:pci:0000:11:00.0:up 2:pci:0000:12:00.0:up",
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				s := newStub(3)
				c.prepare(s)
				sampler := start(t, s)
				for range 2 {
					Equal(t, "GPUs", summary(fresh(sampler)), c.want)
				}
			})
		})
	}
}

func TestIdentityAcrossADriverLoad(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*stub)
		want   string
	}{
		"a GPU is gone, and indexes shift": {
			func(s *stub) { s.gpus = slices.Delete(s.gpus, 1, 2) },
			"0:GPU-a:up 1:GPU-c:up 1:GPU-b:missing",
		},
		"a GPU cannot be opened": {
			func(s *stub) { s.gpus[1].idErr = errUnknown },
			"0:GPU-a:up 1:GPU-b:failed 2:GPU-c:up",
		},
		"a GPU was replaced": {
			func(s *stub) { s.gpus[1].id.UUID = "GPU-new" },
			"0:GPU-a:up 1:GPU-new:up 2:GPU-c:up",
		},
		"the bus was numbered anew without a GPU": {
			func(s *stub) {
				s.gpus = slices.Delete(s.gpus, 1, 2)
				s.gpus[1].id.PCIBusID = address(1)
			},
			"0:GPU-a:up 1:GPU-c:up 1:GPU-b:missing",
		},
		"a GPU's slot is taken, and it may be the one that cannot be opened": {
			func(s *stub) {
				s.gpus[0].id.UUID = "GPU-new"
				s.gpus[2].idErr = errUnknown
			},
			"0:GPU-new:up 0:GPU-a:missing 1:GPU-b:up 2:GPU-c:failed",
		},
		"a GPU is not assumed by its index if another has its address": {
			func(s *stub) {
				s.gpus[0].idErr = errUnknown
				s.gpus[1].id.PCIBusID = address(0)
			},
			"0:index:0:failed 0:GPU-a:missing 1:GPU-b:up 2:GPU-c:up",
		},
		"a GPU went to a virtual machine": {
			func(s *stub) { s.gpus, s.withheld = slices.Delete(s.gpus, 1, 2), []string{address(1)} },
			"0:GPU-a:up 1:GPU-c:up",
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				s := newStub(3)
				sampler := start(t, s)
				s.reload(sampler, func() { c.change(s) })
				Equal(t, "GPUs", summary(fresh(sampler)), c.want)
			})
		})
	}
}

func TestGPUThatHangsBeforeItIsNamed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(2)
		s.expected = []string{address(0), address(1)}
		hang := make(chan struct{})
		s.gpus[0].hang, s.gpus[0].idErr = hang, errUnknown
		sampler := start(t, s)
		Equal(t, "GPUs", summary(sampler.Snapshot()), "0:pci:0000:10:00.0:hung 1:GPU-b:up")
		s.events <- gpu.Event{Kind: gpu.EventXid, Code: 119, PCIBusID: address(0)}

		s.change(func() { s.gpus[0].idErr = nil })
		close(hang)
		snapshot := fresh(sampler)
		Equal(t, "GPUs after release", summary(snapshot), "0:GPU-a:up 1:GPU-b:up")
		Equal(t, "Xids from before it had a name", len(snapshot.GPUs[0].Xids), 1)
	})
}

func TestAnAssumedUUIDIsNoIdentification(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(2)
		sampler := start(t, s)
		s.reload(sampler, func() { s.gpus[1].idErr = errUnknown })
		snapshot := fresh(sampler)
		Equal(t, "GPUs", summary(snapshot), "0:GPU-a:up 1:GPU-b:failed")
		Equal(t, "Present", snapshot.GPUs[1].Present(), false)
		Equal(t, "AllNamed", snapshot.AllNamed(), false)
	})
}

func TestFind(t *testing.T) {
	snapshot := &gpu.Snapshot{GPUs: []gpu.GPU{
		{Device: gpu.Device{UUID: "GPU-gone", Index: gpu.Some(0), PCIBusID: "0000:01:00.0"}, Status: gpu.StatusMissing},
		{Device: gpu.Device{UUID: "GPU-abc", Index: gpu.Some(0), PCIBusID: "000f:9b:00.0"}},
		{Device: gpu.Device{UUID: "pci:0000:c1:00.0", PCIBusID: "0000:c1:00.0"}},
	}}
	for id, want := range map[string]string{
		"0":                "GPU-abc",
		"gpu-ABC":          "GPU-abc",
		"0000000F:9B:00.0": "GPU-abc",
		"PCI:000f:9b:00":   "GPU-abc",
		"01:00.0":          "GPU-gone",
		"pci:0000:c1:00.0": "pci:0000:c1:00.0",

		"1": "", "-1": "", "": "", "GPU-": "", "9b:00.0": "", "0:c1:20.0": "", "::": "",
	} {
		got := ""
		if g := snapshot.Find(id); g != nil {
			got = g.UUID
		}
		Equal(t, "Find("+id+")", got, want)
	}
}
