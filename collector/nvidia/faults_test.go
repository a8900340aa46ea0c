//go:build linux && cgo && !gpu

package nvidia

import (
	"fmt"
	"os"
	"runtime/pprof"
	"sync"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func wantOnlyGPU3Down(t *testing.T, s Scrape, reason string, full int) {
	t.Helper()
	s.Want(t, "gpu_up", 1, 1, 1, 0, 1, 1, 1, 1)
	s.Want(t, "gpu_driver_up", 1)
	s.Want(t, "gpu_error gpu=3 reason="+reason, 1)
	for i := range 8 {
		want := full
		if i == 3 {
			want = 0
		}
		Equal(t, fmt.Sprint("readings of GPU ", i), readingsOf(s, i), want)
	}
}

func TestOneGPUOfEightFails(t *testing.T) {
	for _, c := range []struct {
		function string
		code     int64
		reason   string
	}{
		{fakenvml.Any, fakenvml.GPUIsLost, "lost"},
		{fakenvml.Any, fakenvml.Unknown, "failed"},
		{"nvmlDeviceGetHandleByIndex_v2", fakenvml.Unknown, "failed"},
		{"nvmlDeviceGetFieldValues", fakenvml.GPUIsLost, "lost"},
	} {
		t.Run(c.function+" "+c.reason, func(t *testing.T) {
			r := newRig(t, 8)
			full := readingsOf(r.scrape(), 0)
			lib.GPU(3).Fail(c.function, c.code)
			s := r.scrape()
			wantOnlyGPU3Down(t, s, c.reason, full)
			s.Want(t, "gpu_up uuid="+fakenvml.UUID(3), 0)

			lib.RaiseXid(3, 79)
			r.await("gpu_xid_errors_total gpu=3 xid=79", 1)
			lib.GPU(3).Heal()
			r.scrape()
			Equal(t, "readings once it is back, less those of the Xid", readingsOf(r.scrape(), 3)-2, full)
			Equal(t, "inits", lib.Count("nvmlInit_v2"), 1)
		})
	}
}

func TestGPUBrokenFromTheStart(t *testing.T) {
	for reason, fault := range map[string]func(){
		"failed": func() { lib.GPU(3).Fail("nvmlDeviceGetHandleByIndex_v2", fakenvml.Unknown) },
		"hung":   func() { lib.GPU(3).Hang(fakenvml.Any) },
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRig(t, 8)
			r.timeout = time.Second
			for i := range 8 {
				AddPCIDevice(r.sysfs, fakenvml.PCIBusID(i), "0x030200", "nvidia")
			}
			fault()
			s := r.await("gpu_sm_active_ratio", 0.85, 0.85, 0.85, 0.85, 0.85, 0.85, 0.85)
			wantOnlyGPU3Down(t, s, reason, readingsOf(s, 0))
			s.Want(t, "gpu_up gpu=3 uuid=pci:"+fakenvml.PCIBusID(3), 0)
		})
	}
}

func TestOneCallNeverReturns(t *testing.T) {
	r := newRig(t, 8)
	r.timeout = time.Second
	full := readingsOf(r.scrape(), 0)
	lib.GPU(3).Hang("nvmlDeviceGetPowerUsage")
	wantOnlyGPU3Down(t, r.scrape(), "hung", full)
	threads := pprof.Lookup("threadcreate").Count()
	for range 200 {
		r.read(15 * time.Second)
	}
	Equal(t, "calls stuck", lib.Count(fakenvml.Hanging), 1)
	if grown := pprof.Lookup("threadcreate").Count() - threads; grown > 16 {
		t.Errorf("200 reads made %d threads", grown)
	}
	lib.GPU(3).Heal()
	r.await("gpu_up gpu=3", 1)
}

func TestGPUStuckInASerialisedCall(t *testing.T) {
	for _, function := range []string{"nvmlDeviceGetFieldValues", "nvmlGpmSampleGet"} {
		t.Run(function, func(t *testing.T) {
			r := newRig(t, 8)
			r.timeout = 2 * time.Second
			full := readingsOf(r.scrape(), 0)
			lib.GPU(3).Hang(function)
			r.scrape()
			lib.All().SetAll(map[string]int64{"field.4": 2, "field.144": 1, "field.165.0": 0})
			s := r.scrape()
			s.Want(t, "gpu_up", 1, 1, 1, 0, 1, 1, 1, 1)
			for selector, want := range map[string]float64{
				"gpu_temperature_celsius": 60, "gpu_power_watts": 512.345, "gpu_power_limit_watts": 650,
				"gpu_utilization_ratio": 0.87,
				"gpu_memory_used_bytes": 30000 * mib, "gpu_energy_joules_total": 1.5,
				"gpu_ecc_errors_total type=uncorrected": 2, "gpu_row_remap_pending": 1,
				"gpu_nvlink_links state=active": 17,
			} {
				s.Want(t, selector+" gpu=0", want)
			}
			for _, blocked := range []string{
				"gpu_memory_temperature_celsius", "gpu_recovery_action", "gpu_sm_active_ratio",
			} {
				s.Want(t, blocked)
			}
			lib.GPU(3).Heal()
			Eventually(t, "all readings are back", func() bool { return readingsOf(r.scrape(), 0) == full })
		})
	}
}

func TestInitNeverReturns(t *testing.T) {
	r := newRig(t, 1)
	r.timeout = 200 * time.Millisecond
	lib.Driver().Hang("nvmlInit_v2")
	for range 20 {
		r.scrape().Want(t, "gpu_driver_error reason=timeout", 1)
	}
	Eventually(t, "init hangs", func() bool { return lib.Count(fakenvml.Hanging) == 1 })
	lib.Driver().Heal()
	r.await("gpu_up", 1)
	Equal(t, "inits", lib.Count("nvmlInit_v2"), 1)
}

func TestFiftyScrapesAtOnceNeverOverlapSerialisedCalls(t *testing.T) {
	r := newRig(t, 8)
	lib.GPU(7).Partition(1, fakenvml.SevenSlices()...)
	for _, function := range []string{
		"nvmlDeviceGetFieldValues", "nvmlGpmSampleGet", "nvmlGpmMigSampleGet", "nvmlGpmMetricsGet",
	} {
		lib.All().Delay(function, time.Millisecond)
	}
	r.scrape()
	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() {
			for range 5 {
				for _, g := range r.read(time.Second).GPUs {
					Equal(t, "memory temperature", g.Readings.MemoryTemperatureCelsius.Or(0), 55)
				}
			}
		})
	}
	wg.Wait()
	Equal(t, "overlaps", lib.Count(fakenvml.Overlaps), 0)
}

func TestContainerLosesItsDevices(t *testing.T) {
	for code, reason := range map[int64]string{fakenvml.NoPermission: "no_permission", fakenvml.Unknown: "other"} {
		t.Run(reason, func(t *testing.T) {
			r := newRig(t, 2)
			r.scrape()
			lib.All().Fail(fakenvml.Any, code)
			lib.Driver().Fail("nvmlShutdown", 0)
			lib.Driver().Fail("nvmlGpmSampleFree", 0)
			s := r.await("gpu_driver_error reason="+reason, 1)
			s.Want(t, "gpu_up", 0, 0)
			s.Want(t, "gpu_error reason=lost")
			lib.All().Heal()
			r.await("gpu_up", 1, 1)
		})
	}
}

func TestEventsArriveAfterTheDriverIsOpenedAnew(t *testing.T) {
	r := newRig(t, 1)
	r.scrape()
	lib.GPU(0).Fail(fakenvml.Any, fakenvml.DriverNotLoaded)
	Eventually(t, "NVML is opened anew", func() bool { return r.read(0) != nil && lib.Count("nvmlInit_v2") > 1 })
	lib.GPU(0).Heal()
	r.await("gpu_xid_watched", 1)
	lib.RaiseXid(0, 48)
	r.await("gpu_xid_errors_total xid=48", 1)
}

func TestGPUsOnTheBus(t *testing.T) {
	for name, c := range map[string]struct {
		driver      string
		deviceFiles int
		missing     []float64
	}{
		"no driver took it":             {"", 7, []float64{0}},
		"the driver failed to start it": {"nvidia", 8, []float64{0}},
		"hidden from this container":    {"nvidia", 7, nil},
		"given to a virtual machine":    {"vfio-pci", 7, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 7)
			for i := range 7 {
				AddPCIDevice(r.sysfs, fakenvml.PCIBusID(i), "0x030200", "nvidia")
			}
			AddPCIDevice(r.sysfs, "0000:db:00.0", "0x030200", c.driver)
			for i := range 6 {
				AddPCIDevice(r.sysfs, fmt.Sprintf("0000:%02x:00.0", 5+i), "0x068000", "")
			}
			AddPCIDevice(r.sysfs, "0000:1a:00.4", "0x030200", "")
			Check(os.Symlink("../0000:1a:00.0", r.sysfs+"/bus/pci/devices/0000:1a:00.4/physfn"))
			WriteFile(r.dev, "nvidiactl", "")
			for i := range c.deviceFiles {
				WriteFile(r.dev, fmt.Sprint("nvidia", i), "")
			}
			s := r.scrape()
			s.Want(t, "gpu_up gpu= uuid=pci:0000:db:00.0", c.missing...)
			Equal(t, "GPUs", len(s.Values("gpu_up")), 7+len(c.missing))
		})
	}
}

func TestSlowGPUTakesItsTurnLast(t *testing.T) {
	r := newRig(t, 8)
	r.scrape()
	lib.GPU(3).Delay("nvmlDeviceGetFieldValues", stuckAfter+100*time.Millisecond)
	r.scrape()
	for range 3 {
		r.scrape().Want(t, "gpu_recovery_action", 1, 1, 1, 1, 1, 1, 1, 1)
	}
}

func TestGPUThatRefusesEverythingIsDown(t *testing.T) {
	r := newRig(t, 2)
	r.scrape()
	lib.GPU(1).Fail(fakenvml.Any, 2) // INVALID_ARGUMENT
	r.scrape()
	r.scrape().Want(t, "gpu_up", 1, 0)
}

func TestOnlyGPUOfAContainerIsLost(t *testing.T) {
	r := newRig(t, 1)
	for i := range 8 {
		AddPCIDevice(r.sysfs, fakenvml.PCIBusID(i), "0x030200", "nvidia")
	}
	WriteFile(r.dev, "nvidia5", "")
	r.scrape().Want(t, "gpu_up", 1)
	lib.GPU(0).Fail(fakenvml.Any, fakenvml.GPUIsLost)
	lib.Driver().Set("gpus", 0)
	r.await("gpu_error reason=missing uuid="+fakenvml.UUID(0), 1).Want(t, "gpu_up", 0)
}

func TestGPUBackFromAVirtualMachine(t *testing.T) {
	r := newRig(t, 1)
	AddPCIDevice(r.sysfs, fakenvml.PCIBusID(0), "0x030200", "nvidia")
	source := r.source()
	defer func() { Check(source.Close()) }()
	Must(source.Discover(t.Context()))
	AddPCIDevice(r.sysfs, fakenvml.PCIBusID(1), "0x030200", "nvidia")
	inventory := Must(source.Discover(t.Context()))
	Equal(t, "stale", inventory.Stale, true)
	DeepEqual(t, "expected", inventory.Expected, nil)
	Includes(t, "withheld", inventory.Withheld, fakenvml.PCIBusID(1))
}

func TestNoWaitForEventsBeforeAGPUSubscribes(t *testing.T) {
	r := newRig(t, 2)
	lib.All().Fail("nvmlDeviceRegisterEvents", fakenvml.NotSupported)
	r.scrape().Want(t, "gpu_xid_watched", 0, 0)
	Equal(t, "waits", lib.Count("nvmlEventSetWait_v2"), 0)

	lib.All().Heal()
	r.scrapeAfter(retryRefusedAfter).Want(t, "gpu_xid_watched", 1, 1)
	lib.RaiseXid(1, 31)
	r.await("gpu_xid_events_total", 0, 1)
}

// waitRecorder notes the time-out of the last wait.
type waitRecorder struct {
	nvml.EventSet
	timeout time.Duration
}

func (w *waitRecorder) Wait(milliseconds uint32) (nvml.EventData, nvml.Return) {
	w.timeout = time.Duration(milliseconds) * time.Millisecond
	return nvml.EventData{}, nvml.ERROR_TIMEOUT
}

func TestEventsArePolledWhileGPUsSubscribe(t *testing.T) {
	loaded := Must(load(lib.Path))
	for since, want := range map[time.Duration]time.Duration{0: 0, pollAfterSubscribing: eventWait} {
		recorder := &waitRecorder{timeout: -1}
		set := &eventSet{EventSet: recorder}
		set.hasSubscriber.Store(true)
		set.lastSubscribing.Store(new(time.Now().Add(-since)))
		_, _ = set.wait(loaded)
		Equal(t, fmt.Sprint("time-out ", since, " after a subscription"), recorder.timeout, want)
	}
}

func TestFailingWaitForEventsShows(t *testing.T) {
	r := newRig(t, 1)
	r.scrape()
	lib.Events().Fail(fakenvml.Any, fakenvml.GPUIsLost)
	r.await("gpu_xid_watched", 0)
	lib.Events().Heal()
	r.await("gpu_xid_watched", 1)
}

func TestPauseForAReset(t *testing.T) {
	r := newRig(t, 2)
	r.scrape()
	Equal(t, "error", r.sampler.Pause(time.Hour), nil)
	Equal(t, "NVML is open", lib.Count(fakenvml.Open), 0)
	calls := lib.Count(fakenvml.Calls)
	s := r.scrape()
	s.Want(t, "gpu_driver_paused", 1)
	for _, name := range []string{
		"gpu_up", "gpu_driver_up", "gpu_error", "gpu_driver_error", "gpu_temperature_celsius",
	} {
		s.Want(t, name)
	}
	Equal(t, "calls during the pause", lib.Count(fakenvml.Calls), calls)

	r.sampler.Resume()
	r.await("gpu_up", 1, 1)
	lib.RaiseXid(1, 31)
	r.await("gpu_xid_errors_total gpu=1", 1)
}
