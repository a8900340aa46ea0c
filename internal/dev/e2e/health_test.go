package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestFaultResetAndBackInService(t *testing.T) {
	t.Parallel()
	lib := nvml.New(t)
	dir := ShortTempDir(t)
	lib.All().SetAll(map[string]int64{"field.83": 9e12, "pcie.generation": 5})
	log := WriteFile(dir, "kmsg", "")
	d := StartDaemon(t, DaemonCommand(t, binary("gputld"),
		"--nvml.library="+lib.Path, "--state.dir="+dir, "--kmsg.path="+log))
	gputl := func(args ...string) *exec.Cmd {
		cmd := exec.Command(binary("gputl"), args...)
		cmd.Env = append(os.Environ(), "GPUTLD_STATE_DIR="+dir) // It finds the socket there.
		return cmd
	}
	p := startPrometheus(t, d.Web)
	p.await(t, `sum(gpu_health_state{state="healthy"})`, 8)

	Append(log, "4,1,1,-;NVRM: Xid (PCI:"+fakenvml.PCIBusID(3)+"): 119, pid=41, name=train, Timeout\n")
	p.await(t, `gpu_health_finding{gpu="3", state="unhealthy", action="reset_gpu", reason="xid_119"}`, 1)
	p.await(t, `count(increase(gpu_xid_events_total[1m]) > 0)`, 1)
	Equal(t, "exit status of check", Start(t, gputl("check")).Wait(t), 1)
	resetCommand := "gputl pause -- nvidia-smi --gpu-reset -i " + fakenvml.PCIBusID(3)
	Contains(t, "the advice", run(t, gputl("health")), resetCommand)

	// The command stands in for the reset, and waits until the test has done that.
	pause := Start(t, gputl("pause", "--", "sh", "-c", `until [ -e "$0/done" ]; do sleep 0.1; done`, dir))
	p.await(t, `gpu_driver_paused`, 1)
	Eventually(t, "NVML is shut down", func() bool { return lib.Count(fakenvml.Open) == 0 })
	lib.GPU(3).Set("field.83", 1000)
	WriteFile(dir, "done", "")
	Equal(t, "exit status of pause", pause.Wait(t), 0)

	p.await(t, `sum(gpu_health_state{state="healthy"})`, 8)
	Equal(t, "check", run(t, gputl("check")), "healthy\n")
	p.await(t, `min(min_over_time(gpu_up[10m]))`, 1)
	p.await(t, `count(max_over_time(gpu_health_finding{reason!="not_read"}[10m]))`, 1)
	lib.RaiseXid(3, 31)
	p.await(t, `gpu_xid_errors_total{xid="31"}`, 1)
}
