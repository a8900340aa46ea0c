//go:build linux && cgo && gpu

// These tests are for a machine with a GPU, and only read. "make test-gpu" builds them.
package nvidia

import (
	"cmp"
	goflag "flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/smi"
	"github.com/gputl/gputl/internal/base/readings"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

var (
	libraryPath = goflag.String("library", "libnvidia-ml.so.1", "path of NVML")
	smiPath     = goflag.String("smi", "nvidia-smi", "path of nvidia-smi")
)

func TestMain(m *testing.M) {
	Check(goflag.Set("test.v", "true")) // The answers are in the log.
	m.Run()
}

func sample(t *testing.T, source gpu.Source) *gpu.Sampler {
	sampler := gpu.NewSampler(source, gpu.WithTimeout(time.Minute))
	t.Cleanup(func() { Equal(t, "error of Close", sampler.Close(), nil) })
	if s := sampler.Snapshot(); s.DriverError != nil || len(s.GPUs) == 0 {
		t.Fatalf("no GPU to test: %v", s.DriverError)
	}
	time.Sleep(2 * minSampleGap)
	return sampler
}

// tolerance is how far nvidia-smi may lie outside what NVML read before and after it.
func tolerance(name string, value float64) float64 {
	for _, moving := range []string{"gpu_power_watts", "gpu_clock_hertz", "gpu_fan_"} {
		if strings.HasPrefix(name, moving) {
			return 0.15 * value
		}
	}
	switch {
	case strings.Contains(name, "throughput"): // Each samples another 20 ms.
		return math.Inf(1)
	case strings.HasSuffix(name, "_ratio"):
		return 0.15
	case strings.HasSuffix(name, "_bytes"): // nvidia-smi rounds to MiB, and maps a little itself.
		return 8 << 20
	case strings.HasSuffix(name, "_celsius") && !strings.Contains(name, "limit"):
		return 2
	case strings.HasSuffix(name, "_seconds_total"), strings.HasSuffix(name, "_watts"):
		return 0.01
	}
	return 0
}

func compare[T any](t *testing.T, families []readings.Family[T], before, theirs, after *T) {
	for _, f := range families {
		if f.Name == "gpu_inforom_corrupt" {
			continue // NVML is not asked in the first minute. TestOpenQuestions asks it.
		}
		for _, s := range f.Series {
			a, b, c := s.Get(before), s.Get(theirs), s.Get(after)
			line := fmt.Sprintf("%-64s nvml %-14s smi %-14s nvml %s", fmt.Sprint(f.Name, s.LabelValues),
				cmp.Or(a.String(), "-"), cmp.Or(b.String(), "-"), cmp.Or(c.String(), "-"))
			v, slack := b.Or(0), tolerance(f.Name, b.Or(0))
			low, high := min(a.Or(c.Or(0)), c.Or(a.Or(0))), max(a.Or(0), c.Or(0))
			switch {
			case b.Present() && !a.Present() && !c.Present():
				t.Error(line, " MISSING")
			case b.Present() && (v < low-slack || v > high+slack):
				t.Error(line, " DIFFERS")
			case a.Present() || c.Present():
				t.Log(line)
			}
		}
	}
}

// Run this under a steady load, or none: the two sources cannot read at the same instant.
func TestReadingsMatchNvidiaSMI(t *testing.T) {
	report := exec.Command(*smiPath, "-q", "-x")
	err := report.Run()
	if report.ProcessState == nil || !report.ProcessState.Exited() {
		t.Skipf("nvidia-smi -q cannot run, as on NVIDIA's mock NVML: %v", err)
	}
	ours := sample(t, NewSource(WithLibrary(*libraryPath), WithPCIeThroughput(true)))
	reference := sample(t, smi.NewSource(smi.WithCommand(*smiPath)))
	before, theirs, after := ours.Recent(0), reference.Recent(0), ours.Recent(0)
	t.Logf("driver %+v", before.Driver)
	Equal(t, "driver version", before.Driver.Version, theirs.Driver.Version)
	Equal(t, "CUDA version", before.Driver.CUDAVersion, theirs.Driver.CUDAVersion)
	for i := range theirs.GPUs {
		want := &theirs.GPUs[i]
		t.Run(want.PCIBusID, func(t *testing.T) {
			a, c := before.Find(want.PCIBusID), after.Find(want.PCIBusID)
			if a == nil || c == nil {
				t.Fatal("NVML does not list this GPU")
			}
			identity := a.Device
			identity.NUMANode = want.NUMANode // A report has none.
			Equal(t, "identity", identity, want.Device)
			Equal(t, "status", a.Status, want.Status)
			Equal(t, "errors of reads", c.ReadErrors, gpu.ReadErrors{})
			for _, group := range readings.Groups {
				compare(t, group.Families, &a.Readings, &want.Readings, &c.Readings)
			}
			Equal(t, "slices", len(a.Readings.MIGInstances), len(want.Readings.MIGInstances))
			for _, m := range want.Readings.MIGInstances {
				sameID := func(own gpu.MIGInstance) bool { return own.ID == m.ID }
				if i := slices.IndexFunc(a.Readings.MIGInstances, sameID); i >= 0 {
					t.Logf("slice %d, %s", m.ID, a.Readings.MIGInstances[i].Profile)
					compare(t, readings.MIG, &a.Readings.MIGInstances[i], &m, &a.Readings.MIGInstances[i])
				}
			}
		})
	}
}

// TestCostOfStarting shows whether the wait for events holds up the first read, or spins.
func TestCostOfStarting(t *testing.T) {
	started := time.Now()
	cpuAtStart := CPUTime()
	sampler := gpu.NewSampler(NewSource(WithLibrary(*libraryPath)), gpu.WithTimeout(time.Minute))
	snapshot := sampler.Snapshot()
	t.Logf("the first snapshot took %v, and %v of CPU", time.Since(started), CPUTime()-cpuAtStart)
	AtLeast(t, "GPUs", len(snapshot.GPUs), 1)

	cpuBeforeRest := CPUTime()
	time.Sleep(2 * time.Second)
	t.Logf("the next 2 s, with no read, took %v of CPU", CPUTime()-cpuBeforeRest)
	for i, g := range sampler.Recent(0).GPUs {
		Equal(
			t, fmt.Sprint("whether Xids are watched on GPU ", i), g.Readings.XidWatched,
			snapshot.GPUs[i].Readings.XidWatched,
		)
	}
	Equal(t, "error of Close", sampler.Close(), nil)
}

func deviceFiles() (open []string) {
	for _, fd := range Must(filepath.Glob("/proc/self/fd/*")) {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, "/dev/nvidia") {
			open = append(open, target)
		}
	}
	return open
}

func residentMemory() string {
	return regexp.MustCompile(`VmRSS:\s*(.*)`).FindStringSubmatch(string(Must(os.ReadFile("/proc/self/status"))))[1]
}

// TestOpenQuestions settles what NVML's header leaves in doubt.
func TestOpenQuestions(t *testing.T) {
	t.Log("resident memory before NVML is opened:", residentMemory())
	n := NewSource(WithLibrary(*libraryPath)).(*driver)
	inventory, err := n.Discover(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, listed := range inventory.Devices {
		t.Run(listed.Index.String(), func(t *testing.T) {
			id := Must(n.Identify(t.Context(), listed))
			Must(n.Read(t.Context(), id))
			time.Sleep(2 * minSampleGap)
			r := Must(n.Read(t.Context(), id))
			d := n.devices[id.Index.Or(0)]
			askAbout(t, d, &r)
			timeCalls(t, d)
		})
	}
	t.Log("resident memory with NVML open:", residentMemory())
	t.Log("device files open:", deviceFiles())
	Equal(t, "error of Close", n.Close(), nil)
	Equal(t, "device files left open by a shutdown, which would block a reset", fmt.Sprint(deviceFiles()), "[]")
}

func askAbout(t *testing.T, d *device, r *gpu.Readings) {
	if m := r.Memory; m.ReservedBytes.Present() {
		rest := m.TotalBytes.Or(0) - m.ReservedBytes.Or(0) - m.UsedBytes.Or(0) - m.FreeBytes.Or(0)
		t.Logf("memory: total - reserved - used - free = %.0f bytes", rest)
		Near(t, "bytes of memory that are in no part", rest, 0, 2<<20)
	}
	t.Logf("as uid %d: GPM gives %q, events are watched: %s", os.Geteuid(), r.Activity.SMRatio, r.XidWatched)

	started := time.Now()
	validation := d.driver.lib.call("nvmlDeviceValidateInforom", d.handle.ValidateInforom)
	t.Logf("validating the infoROM took %v, with status %d (14 is corrupt)", time.Since(started), int(validation))
	t.Logf("virtualization mode %d, licensed: %q, fabric: %+v", d.virtualization, r.Licensed, r.Fabric)

	raw := func(question string, ids ...uint32) {
		t.Log(question)
		for _, id := range ids {
			v := []nvml.FieldValue{{FieldId: id}}
			ret := d.driver.lib.call("nvmlDeviceGetFieldValues", func() nvml.Return {
				return d.handle.GetFieldValues(v)
			})
			t.Logf("  field %d: status %d/%d, type %d, bytes % x, read as %s",
				id, int(ret), v[0].NvmlReturn, v[0].ValueType, v[0].Value, decode(&v[0], plain))
		}
	}
	raw("width of the PCIe byte counters (type 1 is 32 bits, 3 is 64):", 197, 198)
	raw("sign of the T.Limit thresholds (type 5 is signed):", 193, 194, 195, 196)
	AtMost(t, "the shutdown margin", r.MarginLimits.Shutdown.Or(0), 0)
	raw("numbering of the throttle counters on driver "+d.driver.info.Version+":", 251, 252, 253, 269, 270, 271)
	raw("row remapping, with MIG mode "+cmp.Or(r.MIGEnabled.String(), "unsupported")+":", 142, 143, 144, 145)
}

func timeCalls(t *testing.T, d *device) {
	const repeats = 10
	report := func(name string, f func()) {
		started := time.Now()
		for range repeats {
			f()
		}
		t.Logf("%10v  %s", (time.Since(started) / repeats).Round(time.Microsecond), name)
	}
	for _, s := range slices.Concat(d.probes, d.details, d.fallbacks, []*step{d.processes.compute.step}) {
		if s.ok() && s.every != once {
			report(s.symbol, func() { d.call(s.symbol, s.run) })
		}
	}
	report("the batch of fields, with all that is due after 10 s", func() {
		d.now = d.now.Add(every10s)
		d.readFields()
	})
	report("a whole read", func() { Must(d.read(t.Context())) })
}
