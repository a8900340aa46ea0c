package health_test

import (
	"slices"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

var notLoaded = &gpu.DriverError{Reason: gpu.ReasonDriverNotLoaded, Message: "not loaded"}

func TestLosingSightNeverClears(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.set(0, func(c *card) { c.RemappedRows.Failed = yes })
		stands := func() {
			t.Helper()
			n.wait(time.Hour)
			v := n.monitor.Report().GPUs["GPU-0"]
			Equal(t, "state", v.State, health.Unhealthy)
			Equal(t, "action", v.Action, health.ReplaceGPU)
		}
		n.set(0, func(c *card) { c.RemappedRows.Failed = gpu.Flag{} })
		stands()
		n.set(0, func(c *card) { c.err = gpu.ErrLost })
		stands()
		n.change(func() { n.driverErr, n.gpus[0].err = notLoaded, nil })
		stands()
		n.reboot()
		stands()
		n.change(func() { n.driverErr = nil })
		stands()
		Check(n.sampler.Pause(2 * time.Hour))
		n.set(0, func(c *card) { c.RemappedRows.Failed = no })
		stands()
		n.sampler.Resume()
		n.wait(20 * time.Second)
		n.wantNode(healthy)
	})
}

func TestUnknownAtBestBeforeTheFirstRead(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.xid(1, 79)
		n.stop()
		n.setAll(func(c *card) { c.hang = true })
		n.start()
		n.want(0, "unknown check_driver not_read")
		n.want(1, "unhealthy reboot_node xid_79 not_read")
	})
}

func TestGPUThatOverheatsOnlyUnderLoad(t *testing.T) {
	const hot = "unhealthy inspect_hardware near_shutdown too_hot"
	running(t, "H100", func(n *node) {
		n.set(0, heat(93))
		n.want(0, hot)
		n.set(0, idle) // It is drained.
		n.set(0, heat(35))
		n.wait(24 * time.Hour)
		n.reboot()
		n.wait(time.Hour)
		n.want(0, hot)

		n.during(9*time.Minute, 0, busy)
		n.set(0, heat(93))
		n.set(0, heat(70))
		n.wait(9 * time.Minute)
		n.want(0, hot)
		n.wait(time.Minute)
		n.want(0, healthy)

		n.set(0, heat(93))
		n.set(0, func(c *card) { idle(c); heat(35)(c) })
		Equal(t, "after clear", describe(Must(n.monitor.Clear("0")).Node), healthy)
	})
}

func TestFindingRaisedAtIdleEndsAtIdle(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.during(2*time.Minute, 0, idle)
		n.set(0, heat(88))
		n.want(0, "degraded inspect_hardware too_hot")
		n.set(0, heat(40))
		n.want(0, healthy)
	})
}

func TestRepairsEndAnEventsFinding(t *testing.T) {
	recovery := func(a gpu.RecoveryAction) func(*card) { return func(c *card) { c.RecoveryAction = a } }
	for name, c := range map[string]struct {
		do   func(*node)
		ends bool
	}{
		"a reboot":            {func(n *node) { n.reboot() }, true},
		"the energy restarts": {func(n *node) { n.set(0, func(c *card) { c.EnergyJoules = some(50) }) }, true},
		"clear":               {func(n *node) { Must(n.monitor.Clear("GPU-0")) }, true},
		"Xid 154 returns to 0": {func(n *node) {
			n.kernel("NVRM: Xid (PCI:%s): 154, changed from 0x1 (Reset) to 0x0 (None)", address(0))
		}, true},
		"a reload in the log": {func(n *node) {
			n.kernel("NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.1")
		}, true},
		"a reload that is seen": {func(n *node) {
			n.change(func() { n.driverErr = notLoaded })
			n.change(func() { n.driverErr = nil })
			n.wait(time.Minute)
		}, true},
		"the recovery action returns": {func(n *node) {
			n.set(0, recovery(gpu.RecoveryGPUReset))
			n.set(0, recovery(gpu.RecoveryNone))
		}, true},
		"a reset while the daemon is down": {func(n *node) {
			n.stop()
			n.set(0, func(c *card) { c.EnergyJoules = some(50) })
			n.start()
		}, true},

		"a week":              {func(n *node) { n.wait(7 * 24 * time.Hour) }, false},
		"a restart":           {func(n *node) { n.restart() }, false},
		"a glitch in energy":  {func(n *node) { n.set(0, func(c *card) { grow(&c.EnergyJoules, -1) }) }, false},
		"another GPU's reset": {func(n *node) { n.set(1, func(c *card) { c.EnergyJoules = some(50) }) }, false},
		"falling ECC counts": {func(n *node) {
			n.set(0, func(c *card) { c.ECC.Total.Uncorrected = some(1) })
			n.set(0, func(c *card) { c.ECC.Total.Uncorrected = some(0) })
		}, false},
		"a driver that only timed out": {func(n *node) {
			n.change(func() { n.driverErr = &gpu.DriverError{Reason: gpu.ReasonTimeout} })
			n.change(func() { n.driverErr = nil })
			n.wait(time.Minute)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			running(t, "H100:2", func(n *node) {
				n.xid(0, 48)
				n.wait(time.Minute)
				c.do(n)
				want := "unhealthy reset_gpu xid_48"
				if c.ends {
					want = healthy
				}
				n.want(0, want)
				// Reading the log again revives nothing, and counts nothing twice.
				events := len(n.monitor.Events())
				n.restart()
				n.want(0, want)
				Equal(t, "events", len(n.monitor.Events()), events)
				Equal(t, "the history has it", n.monitor.Events()[0].Code, 48)
			})
		})
	}
}

func TestFaultRightAfterAResetIsNotEndedByIt(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.mu.Lock()
		n.gpus[0].EnergyJoules = some(3 * n.gpus[0].PowerWatts.Or(0))
		n.mu.Unlock()
		n.xid(0, 119)
		n.wait(time.Minute)
		n.want(0, "unhealthy reset_gpu xid_119")
	})
}

func TestFaultsAndRepairsFromBeforeTheFirstStart(t *testing.T) {
	story(t, "H100:3", func(n *node) {
		n.xid(0, 119)
		n.kernel("NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.1")
		n.xid(1, 119)
		n.xid(2, 119)
		n.kernel("NVRM: Xid (PCI:%s): 154, changed from 0x0 (None) to 0x1 (GPU Reset Required)", address(2))
		n.wait(time.Hour) // GPU 2 is reset, so its recovery action is none again.
		n.start()
		n.want(0, healthy)
		n.want(1, "unhealthy reset_gpu xid_119")
		n.want(2, healthy)
	})
}

func TestLineThatIsReadOnlyAfterItsRepair(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.nvml(0, 48) // The daemon may not read the log.
		missed := gpu.Event{
			Time:     time.Now(),
			Kind:     gpu.EventXid,
			Code:     48,
			PCIBusID: address(0),
			Origin:   gpu.OriginKernel,
			Place:    gpu.LogPlace{Log: "kmsg"},
		}
		n.wait(time.Minute)
		Must(n.monitor.Clear("0"))
		n.lines = append(n.lines, missed)
		n.restart()
		n.want(0, healthy)
	})
}

func TestThirdIncidentNeedsAPerson(t *testing.T) {
	running(t, "H100", func(n *node) {
		incident := func(want string) {
			t.Helper()
			n.xid(0, 79)
			n.wait(2 * time.Minute)
			n.xid(0, 79) // No repair came between, so it is the same incident.
			n.want(0, want)
			n.reboot()
		}
		incident("unhealthy reboot_node xid_79")
		n.stop()
		time.Sleep(15 * 24 * time.Hour)
		n.start()
		incident("unhealthy reboot_node xid_79")
		incident("unhealthy reboot_node xid_79")
		incident("unhealthy inspect_hardware xid_79")
		n.set(0, func(c *card) { c.EnergyJoules = some(1) })
		n.want(0, "unhealthy inspect_hardware xid_79")
		Equal(t, "after clear", describe(Must(n.monitor.Clear("0")).Node), healthy)
	})
}

func TestClearNamesWhatStillStands(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.xid(0, 74)
		n.set(0, linksUp(12))
		n.during(2*time.Minute, 0, func(c *card) { c.RemappedRows.Pending, c.Throttled.HWPowerBrake = yes, yes })
		report := Must(n.monitor.Clear(address(0)))
		Equal(t, "what remains", describe(report.GPUs["GPU-0"]), "degraded inspect_hardware slowdown remap_pending")
		_, err := n.monitor.Clear("7")
		ErrorIs(t, "error for an unknown GPU", err, gpu.ErrUnknownGPU)
	})
}

func TestPauseRaisesNothing(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.xid(0, 119)
		n.wait(time.Minute)
		Check(n.sampler.Pause(time.Hour))
		n.wait(20 * time.Second)
		n.xid(1, 62)
		n.wait(30 * time.Minute)
		n.want(0, "unhealthy reset_gpu xid_119")
		n.want(1, healthy)
		n.scrape().Want(t, "gpu_up")

		n.set(0, func(c *card) { c.EnergyJoules = some(10) }) // It is reset.
		for range 40 * 60 {
			n.wait(time.Second)
			NotEqual(t, "state", n.monitor.Report().GPUs["GPU-0"].State, health.Unknown)
		}
		n.want(0, healthy)
		n.want(1, "unhealthy reset_gpu xid_62")
	})
}

func TestBootWithALateDriver(t *testing.T) {
	running(t, "A100:2", func(n *node) {
		n.reboot(func() { n.driverErr = notLoaded })
		n.wait(20 * time.Minute)
		n.want(0, "unknown check_driver no_driver")
		n.wantNode("unknown check_driver no_driver")
		n.reboot()
		age := time.Since(n.monitor.Report().Node.Findings[0].Since)
		Equal(t, "age of the finding after another boot", age, 2*time.Second)

		n.setAll(linksUp(0)) // The fabric manager comes later still.
		n.change(func() { n.driverErr = nil })
		n.wait(5 * time.Minute)
		n.wantNode(healthy)
		n.set(0, linksUp(12)) // The GPUs train one by one.
		n.set(1, linksUp(5))
		n.wantNode(healthy)
		n.setAll(linksUp(12))
		n.wait(time.Hour)
		n.wantNode(healthy)

		n.reboot(func() { n.setAll(linksUp(0)) }) // This time it never comes.
		n.wait(11 * time.Minute)
		n.want(0, "unhealthy reset_gpu links_down")
	})
}

func TestDriverUpgrade(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.xid(0, 120)
		n.change(func() { n.driverErr = &gpu.DriverError{Reason: gpu.ReasonVersionMismatch} })
		n.wait(time.Hour)
		n.want(0, "unhealthy reset_gpu xid_120 no_driver")
		n.want(1, "unknown check_driver no_driver")
		n.stop()
		n.driverErr, n.driver.Version = nil, "590.1"
		n.start()
		n.wantNode(healthy)
	})
}

func TestXid79RebootAndBackInService(t *testing.T) {
	running(t, "H100:8", func(n *node) {
		n.mu.Lock()
		n.gpus[3].err = gpu.ErrLost
		n.mu.Unlock()
		n.xid(3, 79)
		n.wait(2 * time.Second)
		n.want(3, "unhealthy reboot_node xid_79 lost")
		n.want(2, healthy)
		n.reboot(func() { n.gpus[3].err = nil })
		n.wantNode(healthy)
		Equal(t, "history", len(n.monitor.Events()), 1)
	})
}

func TestGPUVanishesAcrossAReboot(t *testing.T) {
	running(t, "H100:3", func(n *node) {
		n.reboot(func() { n.gpus = slices.Delete(n.gpus, 1, 2) })
		n.want(1, "unhealthy reboot_node missing")
		n.scrape().Want(t, "gpu_up gpu= uuid=GPU-1", 0)

		_, err := n.monitor.Forget("GPU-0")
		ErrorIs(t, "error for one that is there", err, health.ErrNotMissing)
		Equal(t, "after forget", describe(Must(n.monitor.Forget("GPU-1")).Node), healthy)
		n.scrape().Want(t, "gpu_up", 1, 1)
		n.reboot()
		n.wantNode(healthy)
	})
}

func TestGPUThatCannotSayItsUUIDAfterAReboot(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.reboot(func() { n.gpus[1].id.UUID, n.gpus[1].err = "", gpu.ErrLost })
		n.wait(time.Minute)
		n.want(1, "unhealthy reboot_node lost")
		n.scrape().Want(t, "gpu_up", 1, 0)
		n.scrape().Want(t, "gpu_up uuid=GPU-1", 0)
	})
}

func TestGPUGivenToAVirtualMachine(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.reboot(func() { n.gpus, n.withheld = n.gpus[:1], []string{address(1)} })
		n.wait(time.Minute)
		n.wantNode(healthy)
		n.scrape().Want(t, "gpu_up", 1)
	})
}

func TestSwappedGPU(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.set(1, func(c *card) { c.RemappedRows.Failed = yes })
		n.reboot(func() { n.gpus[1].id.UUID, n.gpus[1].RemappedRows.Failed = "GPU-9", gpu.Flag{} })
		n.want(9, healthy)
		n.wantNode(healthy)
		n.scrape().Want(t, "gpu_up", 1, 1)
	})
}

func TestFindingsFollowGPUsThatChangePlaces(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.set(1, func(c *card) { c.RemappedRows.Failed = yes })
		n.reboot(func() {
			n.gpus[0].id.UUID, n.gpus[1].id.UUID = "GPU-1", "GPU-0"
			n.gpus[0].RemappedRows = gpu.RemappedRows{}
			n.gpus[1].RemappedRows = gpu.RemappedRows{}
		})
		n.want(0, healthy)
		n.want(1, "unhealthy replace_gpu remap_failed")
	})
}

func TestGPUThatVanishesIsMissedWhenTheBusIsNumberedAnew(t *testing.T) {
	running(t, "H100:3", func(n *node) {
		n.reboot(func() {
			n.gpus = slices.Delete(n.gpus, 1, 2)
			n.gpus[1].id.PCIBusID = address(1)
		})
		n.xid(1, 48)
		n.want(1, "unhealthy reboot_node missing")
		n.want(2, "unhealthy reset_gpu xid_48")

		// To forget the missing GPU is not to stop expecting the one that has its address.
		Must(n.monitor.Forget(address(1)))
		n.reboot(func() { n.gpus = n.gpus[:1] })
		n.scrape().Want(t, "gpu_up uuid=GPU-2", 0)
	})
}

func TestReplacementIsDecidedOnceAllGPUsHaveGivenTheirUUID(t *testing.T) {
	running(t, "H100:3", func(n *node) {
		n.set(0, func(c *card) { c.RemappedRows.Failed = yes })
		n.reboot(func() {
			n.gpus[0].id.UUID = "GPU-9"
			n.gpus[0].RemappedRows.Failed = no
			n.gpus[1].id.UUID = ""
			n.gpus[1].err = gpu.ErrLost
		})
		n.wait(time.Minute)
		n.want(0, "unhealthy replace_gpu remap_failed missing")
		n.want(9, healthy)

		n.reboot(func() {
			n.gpus[1].id.UUID = "GPU-1"
			n.gpus[1].err = nil
		})
		n.wantNode(healthy)
		n.scrape().Want(t, "gpu_up", 1, 1, 1)
	})
}

func TestReplacementWhileAnotherGPUMoves(t *testing.T) {
	running(t, "H100:3", func(n *node) {
		n.reboot(func() {
			n.gpus[0].id.UUID = "GPU-1"
			n.gpus[1].id.UUID = "GPU-9"
		})
		n.wantNode(healthy)
	})
}

func TestUndecidedReplacementOutlastsAReboot(t *testing.T) {
	running(t, "H100:3", func(n *node) {
		n.reboot(func() {
			n.gpus[0].id.UUID = "GPU-9"
			n.gpus[1].id.UUID = ""
			n.gpus[1].err = gpu.ErrLost
		})
		n.xid(0, 119)
		n.reboot(func() {
			n.gpus[1].id.UUID = "GPU-1"
			n.gpus[1].err = nil
		})
		n.wantNode(healthy)
	})
}

func TestMIGTurnedOn(t *testing.T) {
	running(t, "H100:4", func(n *node) {
		n.set(0, func(c *card) {
			linksUp(0)(c)
			c.MIGEnabled = yes
			c.UtilizationRatio = gpu.Value{}
			c.RemappedRows = gpu.RemappedRows{}
			c.Memory = gpu.Memory{}
		})
		n.wait(time.Hour)
		n.wantNode(healthy)
		n.set(0, func(c *card) { linksUp(18)(c); c.MIGEnabled = no })
		n.wait(time.Hour)
		n.wantNode(healthy)
	})
}

func TestClonedStateFolder(t *testing.T) {
	running(t, "H100:4", func(n *node) {
		n.set(0, func(c *card) { c.RemappedRows.Failed = yes })
		n.reboot(func() {
			n.driverErr, n.gpus = notLoaded, n.gpus[2:]
			for i, c := range n.gpus {
				c.id.UUID, c.id.PCIBusID, c.PCIe.Width = "GPU-other"+address(i), address(3+i), some(8)
				linksUp(12)(c)
			}
		})
		n.change(func() { n.driverErr = nil })
		n.wait(time.Minute)
		n.wantNode(healthy)
		n.scrape().Want(t, "gpu_up", 1, 1)
	})
}

func TestFaultAfterARepairThatIsNoticedLate(t *testing.T) {
	for name, happen := range map[string]func(*node){
		"the driver loads while the sampler backs off": func(n *node) {
			n.change(func() { n.driverErr = notLoaded })
			n.wait(5*time.Minute + time.Second)
			n.mu.Lock()
			n.driverErr = nil
			n.mu.Unlock()
			n.xid(0, 74)
		},
		"a reset while the daemon is down": func(n *node) {
			n.set(0, func(c *card) { c.RecoveryAction = gpu.RecoveryGPUReset })
			n.stop()
			n.during(time.Hour, 0, func(c *card) { c.RecoveryAction = gpu.RecoveryNone })
			n.xid(0, 74)
			n.wait(time.Hour)
			n.start()
		},
		"a reset in a pause, and then load": func(n *node) {
			Check(n.sampler.Pause(10 * time.Minute))
			n.wait(5 * time.Minute)
			n.xid(0, 74)
			n.set(0, func(c *card) { c.EnergyJoules = some(70 * 540) })
		},
		"a swap, with a late driver": func(n *node) {
			n.stop()
			n.gpus[0].id.UUID = "GPU-11111111-2222-3333-4444-555555555555"
			n.reboot(func() { n.driverErr = &gpu.DriverError{Reason: gpu.ReasonOther} })
			n.kernel("NVRM: GPU at PCI:%s: %s", address(0), n.gpus[0].id.UUID)
			n.xid(0, 74)
			n.change(func() { n.driverErr = nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			running(t, "H100", func(n *node) {
				happen(n)
				n.wait(time.Hour)
				n.wantNode("unhealthy reset_gpu")
			})
		})
	}
}

func TestClearOfAGPUThatCannotBeSeen(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.xid(0, 48)
		n.set(0, heat(93))
		Check(n.sampler.Pause(time.Hour))
		report := Must(n.monitor.Clear("0"))
		Equal(t, "what remains", describe(report.GPUs["GPU-0"]), "unhealthy inspect_hardware near_shutdown too_hot")
		n.set(0, func(c *card) { idle(c); heat(30)(c) })
		n.sampler.Resume()
		n.wait(20 * time.Second)
		n.want(0, healthy)
	})
}

func TestMIGOnOneCardOfABridgedPair(t *testing.T) {
	story(t, "A100:2", func(n *node) {
		n.setAll(func(c *card) { c.NVLink.SwitchLinks = some(0) })
		n.start()
		n.setAll(func(c *card) { linksUp(0)(c); c.MIGEnabled = gpu.Some(c.id.UUID == "GPU-1") })
		n.wait(time.Hour)
		n.wantNode(healthy)
	})
}
