package registry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/registry"
)

// A machine has a letter for the GPU in each slot, and a space for an empty one.
// A question mark is a GPU that has yet to give its UUID.
type machine string

func (m machine) Snapshot() *gpu.Snapshot {
	s := &gpu.Snapshot{Time: time.Now()}
	for slot, letter := range m {
		if letter == ' ' {
			continue
		}
		g := gpu.GPU{Status: gpu.StatusUp}
		g.UUID = "GPU-" + string(letter)
		g.Index = gpu.Some(len(s.GPUs))
		g.PCIBusID = fmt.Sprintf("0000:%02x:00.0", slot+1)
		if letter == '?' {
			g.UUID = "pci:" + g.PCIBusID
			g.Status = gpu.StatusHung
		}
		s.GPUs = append(s.GPUs, g)
	}
	return s
}

func all(name, pool string, tags ...string) registry.Change {
	return registry.Change{Name: gpu.Some(name), Pool: gpu.Some(pool), Tags: gpu.Some(tags)}
}

func describe(r *registry.Registry, m machine) string {
	var lines []string
	for _, entry := range r.Registered(m.Snapshot()) {
		lines = append(lines, fmt.Sprint(entry.Device.UUID[4:], entry.Registration))
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func TestHardwareChanges(t *testing.T) {
	const both = "b{bee p [t]} c{sea  []}"
	for name, boots := range map[string][][2]string{
		"indexes change":                 {{" cb", both}},
		"one is absent":                  {{"a c", both}},
		"the bus is numbered anew":       {{"ca", both}},
		"a new GPU in an old slot":       {{"axc", "c{sea  []} x{ p [t]}"}, {"axc", "c{sea  []} x{ p [t]}"}},
		"absent, and then replaced":      {{"a c", both}, {"axy", "x{ p [t]}"}},
		"back from repair":               {{"axc", "c{sea  []} x{ p [t]}"}, {"axcb", both + " x{ p [t]}"}},
		"other hardware, and back":       {{"x", ""}, {"abc", both}},
		"a clone keeps pools by slot":    {{"xyz", "y{ p [t]}"}, {"abc", both}},
		"nothing to be seen, as at boot": {{"", both}},
		"a slow one has only moved":      {{"axc?", both}, {"axcb", both}},
		"a slow one is not the old one":  {{"?xc", both}, {"axc", "c{sea  []} x{ p [t]}"}},
	} {
		t.Run(name, func(t *testing.T) {
			file := registry.WithStateFile(filepath.Join(t.TempDir(), "registry.json"))
			r := registry.New(machine("abc"), file)
			Must(r.Register("1", all("bee", "p", "t")))
			Must(r.Register("gpu-C", all("sea", "")))
			r.Close()
			for _, boot := range boots {
				r = registry.New(machine(boot[0]), file)
				Equal(t, "on "+boot[0], describe(r, machine(boot[0])), boot[1])
				r.Close()
			}
		})
	}
}

func TestMetricsFollowTheGPUAndOutlastIt(t *testing.T) {
	m := machine("ab")
	r := registry.New(&m)
	Must(r.Register("0", all("first", "p", "x", "y", "x")))
	Must(r.Register("0", registry.Change{Name: gpu.Some("renamed")}))
	m = "ba"
	Gather(t, r).Want(t, "gpu_registration_info gpu=1 uuid=GPU-a name=renamed pool=p", 1)
	m = "b"
	Gather(t, r).Want(t, "gpu_registration_tag gpu= uuid=GPU-a", 1, 1)
	Equal(t, "what was removed", Must(r.Unregister("0000:02:00.0")).Name, "renamed")
	Gather(t, r).Want(t, "gpu_registration_info")
}

func TestRefusalsChangeNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "registry.json")
	r := registry.New(machine("ab"), registry.WithStateFile(path))
	defer r.Close()
	Must(r.Register("0", all(strings.Repeat("図", 256), "")))
	Must(r.Register("0", all("kept", "p")))
	refused := func(want error) func(gpu.Registered, error) {
		return func(_ gpu.Registered, err error) {
			t.Helper()
			ErrorIs(t, "error", err, want)
			Equal(t, "the registry", describe(r, "ab"), "a{kept p []}")
		}
	}
	for _, bad := range []registry.Change{
		all(strings.Repeat("x", 257), ""),
		all("\xff", ""),
		all("", strings.Repeat("x", 65)),
		all("", "", " "),
		all("", "", "a,b"),
		all("", "", slices.Repeat([]string{"t"}, 33)...),
	} {
		refused(registry.ErrInvalid)(r.Register("0", bad))
	}
	refused(gpu.ErrUnknownGPU)(r.Register("2", all("", "")))
	refused(registry.ErrNotRegistered)(r.Unregister("1"))

	WriteFile(path+".new", "in the way", "")
	refused(registry.ErrNotStored)(r.Unregister("0"))
	Gather(t, r).Want(t, "gpu_registration_store_error", 1)
	Check(os.RemoveAll(path + ".new"))
	Must(r.Unregister("0"))
	Gather(t, r).Want(t, "gpu_registration_store_error")
}

func TestUnreadableFilesAreLeftAlone(t *testing.T) {
	for content, reason := range map[string]string{
		"{": "corrupt",
		`{"version":1,"data":{"gpus":[{"name":"no UUID"}]}}`: "corrupt",
		`{"version":2,"data":{}}`:                            "newer_version",
	} {
		path := WriteFile(t.TempDir(), "registry.json", content)
		r := registry.New(machine("a"), registry.WithStateFile(path))
		_, err := r.Register("0", all("x", ""))
		ErrorIs(t, "error", err, registry.ErrNotStored)
		Gather(t, r).Want(t, "gpu_registration_store_error reason="+reason, 1)
		r.Close()
		Equal(t, "the file", string(Must(os.ReadFile(path))), content)
	}
}

func TestNoWriteIsLostAmongMany(t *testing.T) {
	file := registry.WithStateFile(filepath.Join(t.TempDir(), "registry.json"))
	m := machine("abcdefgh")
	r := registry.New(m, file)
	var clients sync.WaitGroup
	for i := range m {
		clients.Go(func() { Must(r.Register(fmt.Sprint(i), all("x", ""))) })
		clients.Go(func() { r.Registered(m.Snapshot()) })
	}
	clients.Wait()
	r.Close()
	r = registry.New(m, file)
	defer r.Close()
	Equal(t, "registrations", len(r.Registered(m.Snapshot())), 8)
}

type fixed gpu.Snapshot

func (f *fixed) Snapshot() *gpu.Snapshot { return (*gpu.Snapshot)(f) }

func TestTheFirstRegistrationMayBeOfAMissingGPU(t *testing.T) {
	s := machine("abc").Snapshot()
	s.GPUs[1].Status = gpu.StatusMissing
	s.GPUs[2].UUID = "pci:0000:03:00.0"
	r := registry.New((*fixed)(s))
	Must(r.Register("GPU-b", all("bee", "")))
	_, err := r.Register("2", all("nameless", ""))
	Equal(t, "error", err, registry.ErrNoUUID)
	Equal(t, "the registry", describe(r, "a"), "b{bee  []}")
}

func TestRegisteringAGPUThatWasSetAside(t *testing.T) {
	file := registry.WithStateFile(filepath.Join(t.TempDir(), "registry.json"))
	r := registry.New(machine("a"), file)
	Must(r.Register("0", all("old", "")))
	r.Registered(machine("x").Snapshot())
	r.Close()

	s := machine("xa").Snapshot()
	s.GPUs[1].Status = gpu.StatusMissing
	r = registry.New((*fixed)(s), file)
	Must(r.Register("GPU-a", all("new", "")))
	r.Close()
	r = registry.New((*fixed)(s), file)
	defer r.Close()
	Equal(t, "error of the file", r.StoreError(), nil)
}
