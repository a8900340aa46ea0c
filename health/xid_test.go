package health_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestXidClasses(t *testing.T) {
	for want, codes := range map[string][]int{
		"unhealthy reset_gpu":   {46, 48, 62, 64, 74, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158, 175},
		"unhealthy reboot_node": {79, 151, 173},
		"degraded reset_gpu":    {109},
		"degraded none":         {1, 54, 78, 142, 144, 159, 162, 172, 176, 999},
		"healthy restart_app":   {8, 13, 31, 68, 94, 139},
		"healthy none":          {14, 43, 45, 63, 92, 108, 121, 154, 161, 174},
	} {
		for _, code := range codes {
			e := health.Explain(gpu.Event{Kind: gpu.EventXid, Code: code})
			Equal(t, fmt.Sprint("Xid ", code), fmt.Sprint(e.State, " ", e.Action), want)
		}
	}
}

func TestKernelLines(t *testing.T) {
	const (
		prefix    = "NVRM: Xid (PCI:0000:21:00): "
		changed   = "GPU recovery action changed "
		fallenOff = "GPU has fallen off the bus."
		offTheBus = "unhealthy reboot_node xid_79"
	)
	link := func(code int, unit string, info, status uint32) string {
		const format = "%d, %s XC0 i0 Link 07 (0x%08x 0x%08x 0x00000001 0x00000000 0x00000000 0x00000000)"
		return prefix + fmt.Sprintf(format, code, unit, info, status)
	}
	for line, want := range map[string]string{
		"NVRM: Xid (0000:21:00): 31, Ch 00000010":                                                   healthy,
		"NVRM: Xid (PCI:0000:21:00.0): 43, pid=4100, name=train, Ch 00000008":                       healthy,
		"NVRM: Xid (PCI:0000:21:00 GPU-I:03 GPU-CI:01): 94, pid=4100, Contained: SM (0x1). RST: No": healthy,
		"NVRM: GPU at PCI:0000:21:00: GPU-11111111-2222-3333-4444-555555555555":                     healthy,

		prefix + "79, " + fallenOff:                                  offTheBus,
		prefix + "79, pid='<unknown>', name=<unknown>, " + fallenOff: offTheBus,
		"NVRM: GPU 0000:21:00.0: " + fallenOff:                       offTheBus,

		prefix + "154, " + changed + "from 0x0 (None) to 0x2 (Node Reboot Required)": "unhealthy reboot_node xid_154",
		prefix + "154, " + changed + "from 0x0 (None) to 0x1 (Some New Words)":       "unhealthy reset_gpu xid_154",

		// The process's name imitates the driver's words.
		prefix + "154, pid=1, name=a, to 0x2 (x), " + changed + "from 0x1 (Reset) to 0x0 (None)": healthy,

		link(145, "RLW_RXPIPE Nonfatal", 0x0407a0c2, 8):                 healthy,
		link(145, "pid=1, name=a, Fatal, RLW_RXPIPE Nonfatal", 0x06, 8): healthy,
		link(149, "NETIR_INT  Fatal  ", 0x000fe406, 0):                  "unhealthy reset_gpu xid_149",
		link(145, "RLW_REMAP Nonfatal", 0x04, 1):                        healthy,
		link(145, "RLW_REMAP Fatal", 0x82, 0x40):                        "unhealthy reset_gpu xid_145",
		link(146, "TLW_CTRL Nonfatal", 0x09, 5):                         "unhealthy reset_gpu xid_146",
		link(149, "NETIR_LINK_EVT Fatal", 0x028001c6, 0):                healthy,
		link(149, "NETIR_LINK_EVT Fatal", 0x02100011, 0):                "unhealthy reset_gpu xid_149",
		link(147, "NEW_UNIT Nonfatal", 0x7f, 1):                         "degraded none xid_147",
		link(147, "NEW_UNIT Fatal", 0x7f, 1):                            "unhealthy reset_gpu xid_147",
	} {
		running(t, "H100", func(n *node) {
			n.kernel("%s", line)
			Equal(t, line, describe(n.monitor.Report().GPUs["GPU-0"]), want)
		})
	}
}

func TestSXid(t *testing.T) {
	running(t, "H100", func(n *node) {
		const sxid = "nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): "
		n.kernel(sxid + "12028, Non-fatal, Link 20 egress non-posted PRIV error (First)")
		n.kernel(sxid + "12028, Severity 0 Engine instance 20 Sub-engine instance 00")
		n.wantNode(healthy)
		Equal(t, "events", len(n.monitor.Events()), 1)
		n.kernel(sxid + "20034, Fatal, Link 30 LTSSM Fault Up")
		n.want(0, healthy)
		n.scrape().Want(t, "gpu_node_health_finding check=xid state=unhealthy action=reboot_node reason=sxid_20034", 1)
		n.reboot()
		n.wantNode(healthy)
	})
}

func TestXid31Twice(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.xid(0, 31)
		n.wait(time.Minute)
		later := float64(time.Now().UnixMilli()) / 1e3
		n.xid(0, 31)
		n.wait(time.Second)
		s := n.scrape()
		s.Want(t, "gpu_xid_errors_total xid=31", 2)
		s.Want(t, "gpu_xid_last_timestamp_seconds xid=31", later)
		s.Want(t, "gpu_health_state", 0, 1, 0, 0) // Degraded, healthy, unhealthy, unknown.
		e := n.monitor.Events()[1]
		Equal(t, "event", fmt.Sprint(e.UUID, " ", e.PID, " ", e.Process, " ", e.Action), "GPU-0 41 train restart_app")
	})
}

// An alert on a rise needs the series to be there before the first event.
func TestFirstXid79AfterTenQuietMinutes(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.wait(10 * time.Minute)
		n.scrape().Want(t, "gpu_xid_events_total", 0)
		n.scrape().Want(t, "gpu_health_state state=unhealthy", 0)
		n.xid(0, 79)
		n.wait(time.Second)
		n.scrape().Want(t, "gpu_xid_events_total", 1)
		n.scrape().Want(t, "gpu_health_state state=unhealthy", 1)
	})
}

func TestHarmlessStormAndThen109(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.xid(1, 119)
		for _, code := range []int{13, 31, 43, 94} {
			n.xid(0, code)
		}
		for range 10_000 {
			n.log <- gpu.Event{
				Time: time.Now(), Kind: gpu.EventXid, Code: 45, PCIBusID: address(0), Origin: gpu.OriginKernel,
			}
		}
		n.wait(time.Second)
		n.want(0, healthy)
		events := n.monitor.Events()
		Equal(t, "events kept", len(events), 105)
		Equal(t, "the serious one", events[0].Code, 119)

		n.xid(0, 109)
		n.want(0, "degraded reset_gpu xid_109")
		n.set(0, func(c *card) { c.RecoveryAction = gpu.RecoveryGPUReset })
		Equal(t, "state of the 109", n.monitor.Report().GPUs["GPU-0"].Findings[1].State, health.Unhealthy)
	})
}

func TestOtherCodesPassAfterAnHour(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.xid(0, 167)
		n.wait(59 * time.Minute)
		n.want(0, "degraded none xid_167")
		n.wait(2 * time.Minute)
		n.want(0, healthy)
	})
}

func TestXid94ExplainsOnlyItsOwnErrors(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		for i := range 2 {
			n.xid(i, 94)
			n.set(i, func(c *card) { c.ECC.Total.Uncorrected = some(2) })
		}
		n.wait(time.Hour)
		n.restart()
		n.want(0, "degraded reset_gpu uncorrected")
		n.set(0, func(c *card) { c.ECC.Total.Uncorrected = some(3) })
		n.want(0, "unhealthy reset_gpu uncorrected")
		n.xid(1, 95)
		n.wait(10 * time.Second)
		n.want(1, "unhealthy reset_gpu uncorrected xid_95")
	})
}

func TestOneFaultFromBothSourcesCountsOnce(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.nvml(0, 79)
		n.xid(0, 79)
		n.kernel("NVRM: GPU %s: GPU has fallen off the bus.", address(0))
		n.xid(1, 48)
		n.nvml(1, 48)
		n.wait(time.Second)
		n.scrape().Want(t, "gpu_xid_errors_total", 1, 1)
		events := n.monitor.Events()
		Equal(t, "events", len(events), 2)
		for _, e := range events {
			Equal(t, "process", fmt.Sprint(e.PID, e.Process), "41train")
			Lacks(t, "message", n.monitor.Report().GPUs[e.UUID].Findings[0].Message, "times")
		}
	})
}

func TestNVMLEventNamesTheOnlyProcess(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.nvml(0, 13)
		Equal(t, "process", n.monitor.Events()[0].Process, "train")
	})
}

func TestSubcodeFollowsTheBareEvent(t *testing.T) {
	const line = "NVRM: Xid (PCI:%s): 145, RLW_REMAP %s XC0 i0 Link 00 (0x00000004 0x%08x 0x00000000)"
	running(t, "B200:3", func(n *node) {
		for i := range 3 {
			n.nvml(i, 145)
			n.want(i, healthy)
		}
		n.kernel(line, address(0), "Nonfatal", 0x100)
		n.kernel(line, address(1), "Fatal", 0x40)
		n.wait(time.Minute)
		n.want(0, healthy)
		n.want(1, "unhealthy reset_gpu xid_145")
		n.want(2, "degraded none xid_145")
		n.wait(2 * time.Hour)
		n.want(1, "unhealthy reset_gpu xid_145")
		n.want(2, healthy)
	})
}

func TestUsersCanNeitherForgeNorMendAFault(t *testing.T) {
	const syslog = "Dec 25 05:00:00 node7 kernel: "
	running(t, "H100:2", func(n *node) {
		n.line("12,9,9,-;NVRM: Xid (PCI:0000:21:00): 79, from user space")
		n.want(0, healthy)
		for range 4 {
			n.line(syslog + "NVRM: Xid (PCI:0000:21:00): 79, GPU has fallen off the bus.")
			n.want(0, "degraded reboot_node xid_79")
			n.line(syslog + "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.1")
		}
		n.want(0, healthy)
		n.line(syslog + "NVRM: Xid (PCI:0000:21:00): 48, DBE")
		n.nvml(0, 48)
		n.want(0, "unhealthy reset_gpu xid_48")

		n.line(syslog + "NVRM: Xid (PCI:0000:21:00): 154, GPU recovery action changed from 0x1 (Reset) to 0x0 (None)")
		n.line(syslog + "Linux version 6.8.0")
		n.want(0, "unhealthy reset_gpu xid_48")

		for code := 200; code < 900; code++ {
			n.line(fmt.Sprintf(syslog+"NVRM: Xid (PCI:0000:22:00): %d, text", code))
		}
		n.nvml(1, 79)
		v := n.monitor.Report().GPUs["GPU-1"]
		Equal(t, "verdict under a flood", fmt.Sprint(v.State, " ", len(v.Findings)), "unhealthy 9")
		n.during(20*time.Second, 1, heat(87))
		Equal(t, "findings with one of a reading", len(n.monitor.Report().GPUs["GPU-1"].Findings), 10)
	})
}

func TestXidOfAGPUThatIsNotListed(t *testing.T) {
	story(t, "H100", func(n *node) {
		n.withheld = []string{address(1)}
		n.xid(1, 79)
		n.start()
		n.wantNode(healthy)
		n.xid(2, 79)
		n.xid(3, 79)
		n.scrape().Want(t, "gpu_node_health_finding reason=xid_79", 1)
		Equal(t, "after clear", describe(Must(n.monitor.Clear(health.NodeID)).Node), healthy)
	})
}

func TestXid94DoesNotExcuseEarlierErrors(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.during(time.Minute, 0, func(c *card) { c.ECC.Total.Uncorrected = some(5) })
		n.xid(0, 94)
		n.set(0, func(c *card) { c.ECC.Total.Uncorrected = some(6) })
		n.want(0, "unhealthy reset_gpu uncorrected")
	})
}

func TestForgedLineCannotUndoARepair(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.nvml(0, 119)
		n.wait(time.Minute)
		n.stop()
		n.set(0, func(c *card) { c.EnergyJoules = some(5000) })
		n.line("Dec 25 05:00:00 node7 kernel: NVRM: Xid (PCI:0000:21:00): 119, forged")
		n.start()
		NotEqual(t, "state of the node", n.monitor.Report().Node.State, health.Unhealthy)
	})
}
