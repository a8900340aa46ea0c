package health_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/base/kernlog"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

const (
	resetRequired = "NVRM: nvCheckOkFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED] " +
		"(0x00000062) returned from status @ mem.c:10"
	apiMismatch = "NVRM: API mismatch: the client has the version 580.2, but"
	loading     = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.1"
)

func resetGPU(c *card) { c.EnergyJoules = some(100) }

func TestEveryRowHasAStateAndAnActionThatExist(t *testing.T) {
	for _, row := range kernlog.Rows() {
		if row.IsFault() {
			Includes(t, "the states that "+row.Name+" may have", health.States()[1:], health.State(row.State))
			Includes(t, "the actions that "+row.Name+" may have", health.Actions(), health.Action(row.Action))
		}
	}
}

func TestLineThatNamesNoGPUIsTheNodesUntilAReset(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.kernel(resetRequired)
		n.wait(2 * time.Hour)
		n.wantNode("unhealthy reset_gpu reset_required")
		n.want(0, healthy)
		n.set(1, resetGPU)
		n.wantNode(healthy)
		n.restart()
		n.wantNode(healthy)
	})
}

func TestXidAccountsForTheLinesAroundIt(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.kernel(resetRequired)
		n.nvml(1, 119)
		n.kernel(resetRequired)
		n.kernel("NVRM: Rate limiting GSP RPC error prints for GPU at PCI:%s (printing 1 of every 30).  "+
			"The GPU likely needs to be reset.", address(1))
		n.wantNode("unhealthy reset_gpu")
		n.want(1, "unhealthy reset_gpu xid_119")
		Must(n.monitor.Clear("1"))
		n.wantNode(healthy)
	})
}

func TestGPUThatDidNotStart(t *testing.T) {
	story(t, "H100", func(n *node) {
		n.expected = []string{address(0), address(1)}
		n.kernel(`NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:\x0a`+
			`NVRM: BAR1 is 0M @ 0x0 (PCI:%s)`, address(1))
		n.kernel("nvidia: probe of %s failed with error -1", address(1))
		n.kernel(loading)
		n.start()
		n.wait(time.Hour)
		n.wantNode("unhealthy check_driver")
		// The first read and the log race, so the two findings come in either order.
		for _, reason := range []string{"bar_unassigned", "missing"} {
			n.scrape().Want(t, "gpu_health_finding state=unhealthy action=check_driver reason="+reason, 1)
		}

		Must(n.monitor.Forget(address(1)))
		n.kernel("nvidia: probe of %s failed with error -1", address(1))
		n.wait(time.Hour)
		n.kernel("nvidia: probe of %s failed with error -1", address(1))
		n.wantNode(healthy)
	})
}

func TestFailedStartEndsWhenTheGPUAnswers(t *testing.T) {
	const failed = "NVRM: GPU %s: RmInitAdapter failed! (0x24:0x51:1)"
	story(t, "H100", func(n *node) {
		n.kernel(failed, address(0))
		n.wait(time.Hour)
		n.start()
		n.wantNode(healthy)
		n.parser = kernlog.Parser{Now: time.Now, Emit: n.logged}
		n.kernel(failed, address(0))
		n.want(0, "unhealthy reboot_node init_failed")
		n.wait(20 * time.Second)
		n.want(0, healthy)
	})
}

func TestDriverFaultEndsWhenTheDriverHasWorkedForAWhile(t *testing.T) {
	running(t, "H100", func(n *node) {
		for range 5 {
			n.kernel(apiMismatch)
			n.wait(time.Minute)
			n.wantNode("unknown check_driver api_mismatch")
		}
		n.wait(2 * time.Minute)
		n.wantNode(healthy)

		Check(n.monitor.SetRules(health.Rules{Tunings: map[string]health.Tuning{"driver_log": {Shadow: true}}}))
		n.kernel(apiMismatch)
		n.wantNode(healthy)
		Equal(t, "findings in shadow mode", len(n.monitor.Report().Node.Shadow), 1)
	})
}

func TestLinesOfAFileThatUsersCanWriteGiveDegraded(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.line("Dec 25 05:00:00 node7 kernel: " + resetRequired)
		n.wantNode("degraded reset_gpu reset_required")
	})
}

func TestLimitOfFindingsKeepsTheWorst(t *testing.T) {
	for want, prefix := range map[health.State]string{health.Degraded: "[5.0] ", health.Unhealthy: "4,1,1,-;"} {
		rules := health.Rules{Xids: map[int]health.XidRule{}}
		for code := 300; code < 340; code++ {
			rules.Xids[code] = health.XidRule{State: health.Degraded, Action: health.ResetGPU}
		}
		running(t, "H100", func(n *node) {
			Check(n.monitor.SetRules(rules))
			for code := 260; code < 340; code++ {
				n.line(fmt.Sprintf("%sNVRM: Xid (PCI:%s): %d, text", prefix, address(0), code))
			}
			n.line(fmt.Sprintf("%sNVRM: Xid (PCI:%s): 79, text", prefix, address(0)))
			first := n.monitor.Report().GPUs["GPU-0"].Findings[0]
			Equal(t, prefix, fmt.Sprint(first.State, " ", first.Reason), fmt.Sprint(want, " xid_79"))
		})
	}
}

// A longLog says that it has old lines left to read, until done is set.
type longLog struct {
	feed
	done atomic.Bool
}

func (l *longLog) CatchingUp() bool { return !l.done.Load() }

func TestNothingIsHealthyUntilTheLogHasBeenRead(t *testing.T) {
	running(t, "H100", func(n *node) {
		log := &longLog{feed: make(feed)}
		n.sampler.Watch(log)
		n.wait(50 * time.Millisecond)
		n.wantNode("unknown check_driver not_read")
		n.want(0, "unknown check_driver not_read")
		log.done.Store(true)
		n.wait(50 * time.Millisecond)
		n.wantNode(healthy)
	})
}

func TestPassingFaultOfOneGPUDoesNotEraseALine(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.kernel(resetRequired)
		n.during(time.Minute, 1, func(c *card) { c.hang = true })
		n.during(time.Minute, 1, func(c *card) { c.hang = false })
		n.wantNode("unhealthy reset_gpu reset_required")

		Must(n.monitor.Clear(health.NodeID))
		n.kernel("NVRM: knvlinkSetDegradedMode_IMPL: GPU0 marked Degraded. Error originated on linkId 3!")
		n.nvml(1, 79)
		Must(n.monitor.Clear("1"))
		n.wantNode("unhealthy reboot_node nvlink_degraded")
	})
}

func TestProgramsCanNeitherForgeNorEndAFaultThroughTheKernel(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.xid(0, 119)
		for _, words := range []string{
			loading,
			`\x0a` + loading,
			"NVRM: Xid (PCI:0000:22:00): 79, x",
			"GPU 0000:22:00.0 has fallen off the bus",
			"GPU marked for reset",
		} {
			n.kernel(`NVRM: API mismatch: the client 'a' (pid 7)\x0a`+
				`NVRM: has the version %s, but this kernel module has`, words)
			n.kernel("NVRM: API mismatch: the client has the version %s, but", words)
			n.kernel(`NVRM: \xc3\xa9\xc3\xa9\xc3\xa9\xc3\xa9[4242]: segfault at 0 ip 1 sp 2 `+
				`error 6 in %s[401000+1000]`, words)
		}
		n.want(0, "unhealthy reset_gpu xid_119")
		n.want(1, healthy)
		n.wantNode("unhealthy reset_gpu api_mismatch")
	})
}

func TestGPUThatOnlyALogNamesCanBeForgotten(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.kernel("NVRM: ignoring the legacy GPU 0000:05:00.0")
		n.wantNode("unknown check_driver gpu_unsupported")
		Must(n.monitor.Forget("0000:05:00.0"))
		n.reboot()
		n.kernel("NVRM: ignoring the legacy GPU 0000:05:00.0")
		n.wantNode(healthy)
	})
}
