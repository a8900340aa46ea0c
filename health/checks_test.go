package health_test

import (
	"errors"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestConditions(t *testing.T) {
	const inspect = "degraded inspect_hardware "
	for name, c := range map[string]struct {
		gpus   string
		change func(*card)
		// It is healthy until wait has nearly passed, and want afterwards.
		wait time.Duration
		want string
	}{
		"lost":                {"H100:2", func(c *card) { c.err = gpu.ErrLost }, 0, "unhealthy reboot_node lost"},
		"reset asked for":     {"H100", func(c *card) { c.RecoveryAction = gpu.RecoveryDrainAndReset }, 0, "unhealthy reset_gpu recovery_action"},
		"reboot asked for":    {"H100", func(c *card) { c.RecoveryAction = gpu.RecoveryNodeReboot }, 0, "unhealthy reboot_node recovery_action"},
		"uncorrected":         {"H100", func(c *card) { c.ECC.Total.Uncorrected = some(1) }, 0, "unhealthy reset_gpu uncorrected"},
		"lifetime errors":     {"H100", func(c *card) { c.ECC.Lifetime = gpu.ErrorCounts{Corrected: some(1e6), Uncorrected: some(9)} }, 0, healthy},
		"SRAM threshold":      {"H100", func(c *card) { c.ECC.SRAMThresholdExceeded = yes }, 0, "unhealthy replace_gpu sram_threshold"},
		"four remapped rows":  {"H100", func(c *card) { c.RemappedRows.Rows.Uncorrected = some(4) }, 0, healthy},
		"remap pending":       {"H100", func(c *card) { c.RemappedRows.Pending = yes }, 0, "degraded reset_gpu remap_pending"},
		"failure and no rows": {"H100", func(c *card) { c.RemappedRows = gpu.RemappedRows{Failed: yes} }, 0, "unhealthy replace_gpu remap_failed"},
		"59 retired pages":    {"T4", func(c *card) { c.RetiredPages.Pages = gpu.ErrorCounts{Corrected: some(50), Uncorrected: some(9)} }, 0, healthy},
		"60 retired pages":    {"T4", func(c *card) { c.RetiredPages.Pages = gpu.ErrorCounts{Corrected: some(50), Uncorrected: some(10)} }, 0, "unhealthy replace_gpu retired_pages"},
		"retirement pending":  {"T4", func(c *card) { c.RetiredPages.Pending = yes }, 0, "degraded reset_gpu retirement_pending"},

		"86 °C with a margin of 1": {"H100", heat(86), 0, healthy},
		"a margin of 0":            {"H100", heat(87), 0, inspect + "too_hot"},
		"4 °C from shutdown":       {"H100", heat(91), 0, inspect + "too_hot"},
		"3 °C from shutdown":       {"H100", heat(92), 0, "unhealthy inspect_hardware near_shutdown too_hot"},
		"at an absolute limit":     {"A100", heat(85), 0, inspect + "too_hot"},
		"hot memory":               {"A100", func(c *card) { c.MemoryTemperatureCelsius = some(95) }, 0, inspect + "memory_too_hot"},
		"an impossible 345 °C":     {"A100", heat(345), 0, healthy},
		"hot with no known limit": {"H100", func(c *card) {
			c.TemperatureCelsius, c.MarginLimits = some(99), gpu.ThermalLimits{}
		}, 0, healthy},

		"power cap":         {"H100", func(c *card) { c.Throttled.SWPowerCap, c.PowerWatts = yes, some(720) }, 0, healthy},
		"power brake":       {"H100", func(c *card) { c.Throttled.HWPowerBrake = yes }, time.Minute, inspect + "slowdown"},
		"software thermal":  {"H100", func(c *card) { c.Throttled.SWThermal = yes }, time.Minute, inspect + "slowdown"},
		"well over a limit": {"H100", func(c *card) { c.PowerWatts = some(850) }, 3 * time.Minute, inspect + "over_limit"},

		"full memory":            {"H100", func(c *card) { c.Memory.UsedBytes = c.Memory.TotalBytes }, 0, healthy},
		"memory with no process": {"H100", func(c *card) { c.Processes = gpu.Some([]gpu.Process{}) }, 5 * time.Minute, "degraded reset_gpu held_by_no_process"},
		"no list of processes":   {"H100", func(c *card) { c.Processes = gpu.Optional[[]gpu.Process]{} }, 0, healthy},

		"idle at Gen1":             {"H100", func(c *card) { c.UtilizationRatio, c.PCIe.Generation = some(0), some(1) }, 0, healthy},
		"busy at Gen2 of 5":        {"H100", func(c *card) { c.PCIe.Generation = some(2) }, 2 * time.Minute, inspect + "slow_link"},
		"Gen5 card in a Gen4 slot": {"H100", func(c *card) { c.PCIe.Generation, c.PCIe.MaxGeneration = some(4), some(4) }, 0, healthy},
		"narrower than before":     {"H100", func(c *card) { c.PCIe.Width = some(8) }, 0, inspect + "narrow_link"},
		"narrow to save power": {"RTX5070Ti", func(c *card) {
			c.UtilizationRatio, c.PCIe.Generation, c.PCIe.Width = some(0), some(1), some(8)
		}, 0, healthy},

		"18 links falling to 17": {"H100", linksUp(17), 0, "unhealthy reset_gpu links_down"},
		"all links falling":      {"H100", linksUp(0), 0, "unhealthy reset_gpu links_down"},
		"a sleeping link":        {"H100", func(c *card) { c.NVLink.Links[3].State = gpu.LinkSleeping }, 0, healthy},
		"a link that is unread":  {"H100", func(c *card) { c.NVLink.Links[3].State = "" }, 0, healthy},

		"registration failed": {"H100", func(c *card) { c.Fabric = gpu.Fabric{State: gpu.FabricFailed} }, 0, "unhealthy check_driver registration_failed"},
		"registration stuck": {"H100", func(c *card) {
			c.Fabric = gpu.Fabric{State: gpu.FabricInProgress, Health: gpu.FabricUnhealthy}
		}, 10 * time.Minute, "unhealthy check_driver not_registered"},
		"fabric unhealthy": {"H100", func(c *card) { c.Fabric.Health = gpu.FabricUnhealthy }, 0, "unhealthy check_driver fabric_unhealthy"},
		"fabric limited":   {"H100", func(c *card) { c.Fabric.Health = gpu.FabricLimited }, 0, "degraded check_driver fabric_limited"},

		"corrupt infoROM": {"H100", func(c *card) { c.InfoROMCorrupt = yes }, 0, inspect + "corrupt"},
		"licensed vGPU":   {"T4", func(c *card) { c.Licensed = yes }, 0, healthy},
		"unlicensed vGPU": {"T4", func(c *card) { c.Licensed = no }, 10 * time.Minute, "degraded check_driver unlicensed"},

		"straggler":                 {"H100:4", func(c *card) { c.ClockHertz.SM = some(1.6e9) }, 5 * time.Minute, inspect + "slow_clock"},
		"10% slower":                {"H100:4", func(c *card) { c.ClockHertz.SM = some(1.78e9) }, 0, healthy},
		"slower on a lower cap":     {"H100:4", func(c *card) { c.ClockHertz.SM, c.PowerLimitWatts = some(1.2e9), some(690) }, 0, healthy},
		"slower with set clocks":    {"H100:4", func(c *card) { c.ClockHertz.SM, c.Throttled.AppClocks = some(1.2e9), yes }, 0, healthy},
		"slower on another job":     {"H100:4", func(c *card) { c.ClockHertz.SM, c.Memory.UsedBytes = some(1.2e9), some(3e9) }, 0, healthy},
		"slower than another model": {"A100,H100:3", func(*card) {}, 0, healthy},

		"only a name, memory and clocks": {"H100", func(c *card) { c.Readings = gpu.Readings{Memory: c.Memory, ClockHertz: c.ClockHertz} }, 0, healthy},
		"unified memory":                 {"H100", func(c *card) { c.Memory, c.PowerLimitWatts = gpu.Memory{}, gpu.Value{} }, 0, healthy},
	} {
		t.Run(name, func(t *testing.T) {
			running(t, c.gpus, func(n *node) {
				n.set(0, c.change)
				if c.wait > 0 {
					n.wait(c.wait - 20*time.Second)
					n.want(0, healthy)
					n.wait(30 * time.Second)
				}
				if c.want == healthy {
					n.wait(time.Hour)
				}
				n.want(0, c.want)
			})
		})
	}
}

func TestFirstVerdict(t *testing.T) {
	all := func(change func(*card)) func(*node) { return func(n *node) { n.setAll(change) } }
	first := func(change func(*card)) func(*node) { return func(n *node) { n.set(0, change) } }
	narrow := func(c *card) { c.PCIe.Width = some(8) }
	for name, c := range map[string]struct {
		gpus    string
		prepare func(*node)
		want    string
	}{
		"recovery action and no event": {"H100", first(func(c *card) { c.RecoveryAction = gpu.RecoveryGPUReset }), "unhealthy reset_gpu recovery_action"},
		"0 of 12 links on all":         {"A100:8", all(linksUp(0)), healthy},
		"12 of 18 links on all":        {"H100:8", all(linksUp(12)), healthy},
		"0 beside seven with 18":       {"H100:8", first(linksUp(0)), "unhealthy reset_gpu links_down"},
		"unbridged beside bridged": {"A100:3", func(n *node) {
			n.setAll(func(c *card) { c.NVLink.SwitchLinks = some(0) })
			n.set(0, linksUp(0))
		}, healthy},
		"x8 by design":        {"T4:4", all(narrow), healthy},
		"x8 in a second slot": {"RTX5070Ti:2", first(narrow), healthy},
		"x8 beside three x16": {"T4:4", first(narrow), "degraded inspect_hardware narrow_link"},
		"a PID namespace": {"H100", func(n *node) {
			n.driver.HidesProcesses = true
			n.set(0, func(c *card) { c.Processes = gpu.Some([]gpu.Process{}) })
		}, healthy},
		"page cache on a Grace superchip": {"H100", first(func(c *card) { c.id.Model, c.Processes = "NVIDIA GH200 480GB", gpu.Some([]gpu.Process{}) }), healthy},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, c.gpus, func(n *node) {
				c.prepare(n)
				n.start()
				n.want(0, c.want)
				n.wait(time.Hour)
				n.want(0, c.want)
			})
		})
	}
}

func TestHungGPU(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.set(0, func(c *card) { c.hang = true })
		n.wait(10 * time.Second)
		n.want(0, "unknown check_driver no_answer")
		n.wait(25 * time.Second)
		n.want(0, "unhealthy reboot_node hung")
		n.want(1, healthy)
		n.set(0, func(c *card) { c.hang = false })
		n.wait(10 * time.Second)
		n.wantNode(healthy)
	})
}

func TestErrorsFromOneGPUOrFromAll(t *testing.T) {
	fail := func(c *card) { c.err = errors.New("unknown error") }
	running(t, "H100:2", func(n *node) {
		n.set(0, fail)
		n.wait(10 * time.Second)
		n.want(0, "unhealthy reboot_node failed")
	})
	// A container loses its devices, between the reads of two GPUs.
	running(t, "H100:2", func(n *node) {
		n.set(0, fail)
		n.set(1, fail)
		n.change(func() { n.driverErr = &gpu.DriverError{Reason: gpu.ReasonNoPermission, Message: "denied"} })
		n.wait(time.Hour)
		n.want(0, "unknown check_driver no_driver")
		n.wantNode("unknown check_driver no_driver")
	})
}

func TestGPUOfAnotherContainerIsNoFinding(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.set(0, func(c *card) { c.err = &gpu.DriverError{Reason: gpu.ReasonNoPermission} })
		n.want(0, "unknown none")
		n.wantNode(healthy)
	})
}

func TestGPUOnTheBusThatTheDriverLacks(t *testing.T) {
	story(t, "H100:7", func(n *node) {
		for i := range 8 {
			n.expected = append(n.expected, address(i))
		}
		n.start()
		n.scrape().Want(t, "gpu_health_finding gpu= uuid=pci:"+address(7)+" reason=missing action=reboot_node", 1)
		n.scrape().Want(t, "gpu_health_finding", 1)

		Must(n.monitor.Forget(address(7)))
		n.restart()
		n.wait(time.Minute)
		n.wantNode(healthy)
		Equal(t, "GPUs in the metrics", len(n.scrape().Values("gpu_up")), 7)
	})
}

func TestStormOfCorrectedErrors(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.during(2*time.Minute, 0, func(c *card) { grow(&c.ECC.Total.Corrected, 50_000) })
		n.want(0, "degraded inspect_hardware corrected_storm")
		n.wait(10 * time.Minute)
		n.want(0, "degraded inspect_hardware corrected_storm")
		n.wait(time.Hour)
		n.want(0, healthy)
	})
}

func TestRatesOfLinkErrors(t *testing.T) {
	running(t, "H100", func(n *node) {
		both := func(by float64) func(*card) {
			return func(c *card) {
				grow(&c.PCIe.Replays, by)
				grow(&c.NVLink.Errors.CRC, by)
			}
		}
		n.during(time.Hour, 0, both(1))
		n.set(0, both(100_000))
		n.wait(10 * time.Minute)
		n.want(0, healthy)
		n.during(3*time.Minute, 0, both(100))
		n.want(0, "degraded inspect_hardware replays link_errors")
	})
}

func TestSlowdownOnceAndMostOfTheTime(t *testing.T) {
	slowed := func(on bool) func(*card) { return func(c *card) { c.Throttled.HWSlowdown = gpu.Some(on) } }
	running(t, "H100", func(n *node) {
		n.set(0, slowed(true))
		n.set(0, slowed(false))
		n.wait(time.Hour)
		n.want(0, healthy)
		for i := range 10 { // It never lasts a minute.
			n.during(40*time.Second, 0, slowed(true))
			n.during(20*time.Second, 0, slowed(false))
			if i < 8 {
				n.want(0, healthy)
			}
		}
		n.want(0, "unhealthy inspect_hardware slowdown")
	})
}

func TestSavedReportNeverGetsWorseWithTime(t *testing.T) {
	story(t, "H100:4", func(n *node) {
		n.driver.Saved = true
		n.set(0, func(c *card) { c.Throttled.HWPowerBrake = yes })
		n.set(1, heat(94))
		n.set(2, func(c *card) {
			c.Throttled.SWThermal, c.PowerWatts, c.ClockHertz.SM, c.PCIe.Generation = yes, some(999), some(1e9), some(1)
			c.Processes, c.Fabric.State = gpu.Some([]gpu.Process{}), gpu.FabricInProgress
		})
		n.start()
		for range 2 {
			n.want(0, "degraded inspect_hardware slowdown")
			n.want(1, "degraded inspect_hardware too_hot near_shutdown")
			n.want(2, "degraded check_driver not_registered")
			n.wait(2 * time.Hour)
		}
	})
}
