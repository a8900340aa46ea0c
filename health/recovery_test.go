package health_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func ask(action gpu.RecoveryAction) func(*card) { return func(c *card) { c.RecoveryAction = action } }

func (n *node) recoveryChanges(from, to int) {
	const line = "NVRM: Xid (PCI:%s): 154, GPU recovery action changed from 0x%x (Words) to 0x%x (Words)"
	n.kernel(line, address(0), from, to)
}

func TestOnlyTheEndOfARequestForAResetIsARepair(t *testing.T) {
	const standing = "unhealthy reset_gpu xid_119"
	for code, want := range map[int]string{1: healthy, 2: healthy, 3: standing, 4: healthy, 5: standing} {
		running(t, "B200", func(n *node) {
			n.nvml(0, 119)
			n.during(time.Minute, 0, ask(gpu.RecoveryActionOf(code)))
			n.during(time.Minute, 0, ask(gpu.RecoveryNone))
			n.want(0, want)
		})
		running(t, "B200", func(n *node) {
			n.set(0, ask(""))
			n.nvml(0, 119)
			n.recoveryChanges(0, code)
			n.recoveryChanges(code, 0)
			n.want(0, want)
		})
	}
}

func TestDrainP2PCountsOnlyIfItLasts(t *testing.T) {
	running(t, "B200", func(n *node) {
		n.during(30*time.Second, 0, ask(gpu.RecoveryDrainP2P))
		n.want(0, healthy)
		n.wait(time.Minute)
		n.want(0, "degraded restart_app recovery_action")
		n.wait(10 * time.Minute)
		n.want(0, "unhealthy restart_app recovery_action")
		n.set(0, ask(gpu.RecoveryNone))
		n.want(0, healthy)
	})
}

// The driver logs no Xid 154 when nvidia-imex is back.
func TestIMEXNeedsARestartAndIsNoIncident(t *testing.T) {
	running(t, "B200", func(n *node) {
		for range 4 {
			n.set(0, ask(gpu.RecoveryIMEXDomain))
			n.recoveryChanges(0, 5)
			n.want(0, "unhealthy check_driver recovery_action xid_154")
			Contains(t, "message", n.monitor.Report().GPUs["GPU-0"].Findings[0].Message, "Restart nvidia-imex")
			n.during(20*time.Second, 0, ask(gpu.RecoveryNone))
			n.want(0, healthy)
		}
	})
}

func TestSXidIsFatalUnlessKnownNotToBe(t *testing.T) {
	for want, texts := range map[string][]string{
		"unhealthy reboot_node": {
			"10004, PMGR OVERT Threshold reached. Shutting Down",
			"10006, NVSWITCH Temperature 112C | OVERT Threshold 110C",
			"26006, SOE HALTED",
			"26007, SOE EXTERR",
			"26008, SOE Watchdog error",
			"26002, Failed to boot SOE(1)",
			"29001, New words",
		},
		"degraded inspect_hardware": {"10004, Thermal Slowdown Engaged | Temp higher than WARN Threshold"},
		"healthy none": {
			"10005, Thermal slowdown Disengaged",
			"11012, Correctable, Link 04 ECC",
			"12028, Non-fatal, Link 20",
		},
	} {
		for _, text := range texts {
			running(t, "H100", func(n *node) {
				n.kernel("nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): %s", text)
				v := n.monitor.Report().Node
				Equal(t, text, fmt.Sprint(v.State, " ", v.Action), want)
			})
		}
	}
}

func TestFatalSXidHitsEveryJob(t *testing.T) {
	job := func(id string) []gpu.Workload {
		return []gpu.Workload{{Holder: gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: id}}}
	}
	story(t, "H100:3", func(n *node) {
		n.options = append(n.options, health.WithWorkloads(func(*gpu.Snapshot) map[string][]gpu.Workload {
			return map[string][]gpu.Workload{"GPU-0": job("7"), "GPU-1": job("7"), "GPU-2": job("8")}
		}))
		n.start()
		n.kernel("nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): 12028, Non-fatal, Link 20")
		n.kernel("nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): 26006, SOE HALTED")
		events := n.monitor.Events()
		Equal(t, "jobs hit by the harmless one", len(events[0].Workloads), 0)
		var jobsHit []string
		for _, workload := range events[1].Workloads {
			jobsHit = append(jobsHit, workload.SlurmJob)
		}
		DeepEqual(t, "jobs hit by the fatal one", jobsHit, []string{"7", "8"})
	})
}
