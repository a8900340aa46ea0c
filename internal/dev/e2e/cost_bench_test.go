package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// An exporter is one whose cost is measured from outside.
type exporter struct {
	url   string
	proc  procfs.Proc
	meter *fakenvml.Meter
}

func newExporter(address string, p *Process, meter *fakenvml.Meter) exporter {
	return exporter{"http://" + address + "/metrics", Must(procfs.NewProc(p.Cmd.Process.Pid)), meter}
}

// startOurs has health, the example policies and a registration for each GPU.
func startOurs(b *testing.B, library string, args ...string) (e exporter, gpus int) {
	meter, state := Must(fakenvml.NewMeter(b.TempDir(), library)), ShortTempDir(b)
	cmd := DaemonCommand(b, binary("gputld"), append(args, "--policy.dir=../../examples/policies", "--state.dir="+state)...)
	cmd.Env = append(cmd.Env, "LD_LIBRARY_PATH="+meter.Dir)
	d := StartDaemon(b, cmd)
	Eventually(b, "it has GPUs", func() bool {
		gpus = len(d.Scrape(b).Values("gpu_health_state", "state=healthy"))
		return gpus > 0
	})
	for i := range gpus {
		gputl(b, state, "register", fmt.Sprint(i), fmt.Sprint("--name=gpu-", i), "--pool=production", "--tags=high-perf,ml")
	}
	return newExporter(d.Web, d.Process, meter), gpus
}

// scrape asks as Prometheus does, for gzip too.
func (e exporter) scrape(b *testing.B) string {
	status, body := Get(b, e.url)
	Equal(b, "status", status, http.StatusOK)
	return body
}

// cpuSeconds is exact to the nanosecond, where /proc/PID/stat has only hundredths.
func (e exporter) cpuSeconds() (seconds float64) {
	for _, thread := range Must(procfs.AllThreads(e.proc.PID)) {
		seconds += float64(Must(thread.Schedstat()).RunningNanoseconds) / 1e9
	}
	return seconds
}

// A cost is for one scrape, with all that the exporter does in between.
type cost struct{ calls, cpuMs, wallMs, residentMiB, series float64 }

// measure scrapes the exporters in turn, each no sooner than 250 ms after its last answer.
func measure(b *testing.B, scrapes int, exporters ...exporter) []cost {
	costs, times := make([]cost, len(exporters)), make([][]float64, len(exporters))
	for i, e := range exporters {
		costs[i] = cost{calls: float64(Must(e.meter.Calls())), cpuMs: e.cpuSeconds()}
	}
	for range scrapes {
		for i, e := range exporters {
			time.Sleep(250 * time.Millisecond / time.Duration(len(exporters)))
			start := time.Now()
			e.scrape(b)
			times[i] = append(times[i], time.Since(start).Seconds()*1e3)
		}
	}
	for i, e := range exporters {
		slices.Sort(times[i])
		costs[i] = cost{
			calls: (float64(Must(e.meter.Calls())) - costs[i].calls) / float64(scrapes), cpuMs: 1e3 * (e.cpuSeconds() - costs[i].cpuMs) / float64(scrapes),
			wallMs: times[i][scrapes/2], residentMiB: float64(Must(e.proc.NewStatus()).VmRSS) / (1 << 20), series: float64(len(Scrape(e.scrape(b)).Values(""))),
		}
	}
	return costs
}

// BenchmarkPeer compares gputld with $PEER, which is nvidia_gpu_exporter, on the library $NVML or else on our fake one.
func BenchmarkPeer(b *testing.B) {
	if os.Getenv("PEER") == "" {
		b.Fatal("PEER must name the binary of nvidia_gpu_exporter, built with cgo")
	}
	library := Must(filepath.Abs(cmp.Or(os.Getenv("NVML"), nvml.New(b).Path)))
	ours, gpus := startOurs(b, library)
	meter, address := Must(fakenvml.NewMeter(b.TempDir(), library)), freeAddress()
	cmd := exec.Command(os.Getenv("PEER"), "--collect.backend=nvml", "--web.listen-address="+address)
	cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+meter.Dir)
	process := Start(b, cmd)
	awaitListener(b, process)
	peer := newExporter(address, process, meter)

	measure(b, 20, ours, peer)
	quick := measure(b, 240, ours, peer)
	Check(ours.meter.Delay(time.Millisecond))
	Check(peer.meter.Delay(time.Millisecond))
	slow := measure(b, 21, ours, peer)

	table := fmt.Sprintf("%d GPUs\n%-28s %8s %8s %6s", gpus, "", "ours", "peer", "ratio")
	row := func(name string, costs []cost, get func(cost) float64) {
		table += fmt.Sprintf("\n%-28s %8.2f %8.2f %6.3f", name, get(costs[0]), get(costs[1]), get(costs[0])/get(costs[1]))
	}
	row("NVML calls per GPU", quick, func(c cost) float64 { return c.calls / float64(gpus) })
	row("Scrape at 1 ms a call, ms", slow, func(c cost) float64 { return c.wallMs })
	row("CPU per scrape, ms", quick, func(c cost) float64 { return c.cpuMs })
	row("Resident memory, MiB", quick, func(c cost) float64 { return c.residentMiB })
	row("Series per GPU", quick, func(c cost) float64 { return c.series / float64(gpus) })
	b.Log(table)
	b.ReportMetric(0, "ns/op")
}

// BenchmarkScale shows how the cost grows. Each process is of a Slurm job of its own, and has its own series.
func BenchmarkScale(b *testing.B) {
	for _, size := range [][2]int{{8, 16}, {80, 160}, {8, 104}, {8, 1000}} {
		gpus, processes := size[0], size[1]
		b.Run(fmt.Sprintf("gpus=%d_processes=%d", gpus, processes), func(b *testing.B) {
			lib, proc := nvml.New(b), b.TempDir()
			lib.H100s(gpus)
			lib.All().Set("compute.count", int64(processes/gpus))
			for i := range processes {
				pid, key := 1000+i, fmt.Sprint("compute.", i/gpus)
				lib.GPU(i % gpus).SetAll(map[string]int64{key + ".pid": int64(pid), key + ".memory": 100 * fakenvml.MiB, key + ".utilization": 1})
				WriteFile(proc, fmt.Sprint(pid, "/cgroup"), fmt.Sprintf("0::/system.slice/slurmstepd.scope/job_%d/step_0\n", pid))
				WriteFile(proc, fmt.Sprint(pid, "/status"), "Uid:\t0\t0\t0\t0\n")
				WriteFile(proc, fmt.Sprint(pid, "/comm"), "python\n")
			}
			ours, _ := startOurs(b, lib.Path, "--path.procfs="+proc)
			measure(b, 8, ours)
			c := measure(b, 60, ours)[0]
			Equal(b, "workloads", len(Scrape(ours.scrape(b)).Values("gpu_workload_info")), processes)
			for unit, v := range map[string]float64{"calls/GPU": c.calls / float64(gpus), "cpu-ms": c.cpuMs, "MiB": c.residentMiB, "series": c.series, "ns/op": 0} {
				b.ReportMetric(v, unit)
			}
		})
	}
}
