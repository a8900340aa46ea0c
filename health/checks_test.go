package health_test

import (
	"errors"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// inspect begins the verdict of most faults of the hardware.
const inspect = "degraded inspect_hardware "

// A conditionCase changes the readings of the first GPU of a sound, busy node.
type conditionCase struct {
	gpus   string
	change func(*card)
	// The GPU must be healthy until wait has nearly passed, and have the verdict want afterwards.
	wait time.Duration
	want string
}

func testConditions(t *testing.T, cases map[string]conditionCase) {
	for name, c := range cases {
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

func TestConditionsOfPresenceRecoveryAndECC(t *testing.T) {
	testConditions(t, map[string]conditionCase{
		"lost": {
			gpus:   "H100:2",
			change: func(c *card) { c.err = gpu.ErrLost },
			want:   "unhealthy reboot_node lost",
		},
		"reset asked for": {
			gpus:   "H100",
			change: func(c *card) { c.RecoveryAction = gpu.RecoveryDrainAndReset },
			want:   "unhealthy reset_gpu recovery_action",
		},
		"reboot asked for": {
			gpus:   "H100",
			change: func(c *card) { c.RecoveryAction = gpu.RecoveryNodeReboot },
			want:   "unhealthy reboot_node recovery_action",
		},
		"uncorrected": {
			gpus:   "H100",
			change: func(c *card) { c.ECC.Total.Uncorrected = some(1) },
			want:   "unhealthy reset_gpu uncorrected",
		},
		"lifetime errors": {
			gpus:   "H100",
			change: func(c *card) { c.ECC.Lifetime = gpu.ErrorCounts{Corrected: some(1e6), Uncorrected: some(9)} },
			want:   healthy,
		},
		"SRAM threshold": {
			gpus:   "H100",
			change: func(c *card) { c.ECC.SRAMThresholdExceeded = yes },
			want:   "unhealthy replace_gpu sram_threshold",
		},
		"four remapped rows": {
			gpus:   "H100",
			change: func(c *card) { c.RemappedRows.Rows.Uncorrected = some(4) },
			want:   healthy,
		},
		"remap pending": {
			gpus:   "H100",
			change: func(c *card) { c.RemappedRows.Pending = yes },
			want:   "degraded reset_gpu remap_pending",
		},
		"failure and no rows": {
			gpus:   "H100",
			change: func(c *card) { c.RemappedRows = gpu.RemappedRows{Failed: yes} },
			want:   "unhealthy replace_gpu remap_failed",
		},
		"59 retired pages": {
			gpus: "T4",
			change: func(c *card) {
				c.RetiredPages.Pages = gpu.ErrorCounts{Corrected: some(50), Uncorrected: some(9)}
			},
			want: healthy,
		},
		"60 retired pages": {
			gpus: "T4",
			change: func(c *card) {
				c.RetiredPages.Pages = gpu.ErrorCounts{Corrected: some(50), Uncorrected: some(10)}
			},
			want: "unhealthy replace_gpu retired_pages",
		},
		"retirement pending": {
			gpus:   "T4",
			change: func(c *card) { c.RetiredPages.Pending = yes },
			want:   "degraded reset_gpu retirement_pending",
		},
	})
}

func TestConditionsOfTemperature(t *testing.T) {
	testConditions(t, map[string]conditionCase{
		"86 °C with a margin of 1": {gpus: "H100", change: heat(86), want: healthy},
		"a margin of 0":            {gpus: "H100", change: heat(87), want: inspect + "too_hot"},
		"4 °C from shutdown":       {gpus: "H100", change: heat(91), want: inspect + "too_hot"},
		"3 °C from shutdown": {
			gpus:   "H100",
			change: heat(92),
			want:   "unhealthy inspect_hardware near_shutdown too_hot",
		},
		"at an absolute limit": {gpus: "A100", change: heat(85), want: inspect + "too_hot"},
		"hot memory": {
			gpus:   "A100",
			change: func(c *card) { c.MemoryTemperatureCelsius = some(95) },
			want:   inspect + "memory_too_hot",
		},
		"an impossible 345 °C": {gpus: "A100", change: heat(345), want: healthy},
		"hot with no known limit": {
			gpus: "H100",
			change: func(c *card) {
				c.TemperatureCelsius = some(99)
				c.MarginLimits = gpu.ThermalLimits{}
			},
			want: healthy,
		},
	})
}

func TestConditionsOfPowerAndThrottling(t *testing.T) {
	testConditions(t, map[string]conditionCase{
		"power cap": {
			gpus: "H100",
			change: func(c *card) {
				c.Throttled.SWPowerCap = yes
				c.PowerWatts = some(720)
			},
			want: healthy,
		},
		"power brake": {
			gpus:   "H100",
			change: func(c *card) { c.Throttled.HWPowerBrake = yes },
			wait:   time.Minute,
			want:   inspect + "slowdown",
		},
		"software thermal": {
			gpus:   "H100",
			change: func(c *card) { c.Throttled.SWThermal = yes },
			wait:   time.Minute,
			want:   inspect + "slowdown",
		},
		"well over a limit": {
			gpus:   "H100",
			change: func(c *card) { c.PowerWatts = some(850) },
			wait:   3 * time.Minute,
			want:   inspect + "over_limit",
		},
	})
}

func TestConditionsOfHeldMemory(t *testing.T) {
	testConditions(t, map[string]conditionCase{
		"full memory": {
			gpus:   "H100",
			change: func(c *card) { c.Memory.UsedBytes = c.Memory.TotalBytes },
			want:   healthy,
		},
		"memory with no process": {
			gpus:   "H100",
			change: func(c *card) { c.Processes = gpu.Some([]gpu.Process{}) },
			wait:   5 * time.Minute,
			want:   "degraded reset_gpu held_by_no_process",
		},
		"no list of processes": {
			gpus:   "H100",
			change: func(c *card) { c.Processes = gpu.Optional[[]gpu.Process]{} },
			want:   healthy,
		},
	})
}

func TestConditionsOfPCIe(t *testing.T) {
	testConditions(t, map[string]conditionCase{
		"idle at Gen1": {
			gpus: "H100",
			change: func(c *card) {
				c.UtilizationRatio = some(0)
				c.PCIe.Generation = some(1)
			},
			want: healthy,
		},
		"busy at Gen2 of 5": {
			gpus:   "H100",
			change: func(c *card) { c.PCIe.Generation = some(2) },
			wait:   2 * time.Minute,
			want:   inspect + "slow_link",
		},
		"Gen5 card in a Gen4 slot": {
			gpus: "H100",
			change: func(c *card) {
				c.PCIe.Generation = some(4)
				c.PCIe.MaxGeneration = some(4)
			},
			want: healthy,
		},
		"narrower than before": {
			gpus:   "H100",
			change: func(c *card) { c.PCIe.Width = some(8) },
			want:   inspect + "narrow_link",
		},
		"narrow to save power": {
			gpus: "RTX5070Ti",
			change: func(c *card) {
				c.UtilizationRatio = some(0)
				c.PCIe.Generation = some(1)
				c.PCIe.Width = some(8)
			},
			want: healthy,
		},
	})
}

func TestConditionsOfNVLink(t *testing.T) {
	testConditions(t, map[string]conditionCase{
		"18 links falling to 17": {gpus: "H100", change: linksUp(17), want: "unhealthy reset_gpu links_down"},
		"all links falling":      {gpus: "H100", change: linksUp(0), want: "unhealthy reset_gpu links_down"},
		"a sleeping link": {
			gpus:   "H100",
			change: func(c *card) { c.NVLink.Links[3].State = gpu.LinkSleeping },
			want:   healthy,
		},
		"a link that is unread": {
			gpus:   "H100",
			change: func(c *card) { c.NVLink.Links[3].State = "" },
			want:   healthy,
		},
	})
}

func TestConditionsOfFabric(t *testing.T) {
	testConditions(t, map[string]conditionCase{
		"registration failed": {
			gpus:   "H100",
			change: func(c *card) { c.Fabric = gpu.Fabric{State: gpu.FabricFailed} },
			want:   "unhealthy check_driver registration_failed",
		},
		"registration stuck": {
			gpus:   "H100",
			change: func(c *card) { c.Fabric = gpu.Fabric{State: gpu.FabricInProgress, Health: gpu.FabricUnhealthy} },
			wait:   10 * time.Minute,
			want:   "unhealthy check_driver not_registered",
		},
		"fabric unhealthy": {
			gpus:   "H100",
			change: func(c *card) { c.Fabric.Health = gpu.FabricUnhealthy },
			want:   "unhealthy check_driver fabric_unhealthy",
		},
		"fabric limited": {
			gpus:   "H100",
			change: func(c *card) { c.Fabric.Health = gpu.FabricLimited },
			want:   "degraded check_driver fabric_limited",
		},
	})
}

func TestConditionsOfInfoROMAndLicence(t *testing.T) {
	testConditions(t, map[string]conditionCase{
		"corrupt infoROM": {
			gpus:   "H100",
			change: func(c *card) { c.InfoROMCorrupt = yes },
			want:   inspect + "corrupt",
		},
		"licensed vGPU": {
			gpus:   "T4",
			change: func(c *card) { c.Licensed = yes },
			want:   healthy,
		},
		"unlicensed vGPU": {
			gpus:   "T4",
			change: func(c *card) { c.Licensed = no },
			wait:   10 * time.Minute,
			want:   "degraded check_driver unlicensed",
		},
	})
}

func TestConditionsOfStraggler(t *testing.T) {
	testConditions(t, map[string]conditionCase{
		"straggler": {
			gpus:   "H100:4",
			change: func(c *card) { c.ClockHertz.SM = some(1.6e9) },
			wait:   5 * time.Minute,
			want:   inspect + "slow_clock",
		},
		"10% slower": {
			gpus:   "H100:4",
			change: func(c *card) { c.ClockHertz.SM = some(1.78e9) },
			want:   healthy,
		},
		"slower on a lower cap": {
			gpus: "H100:4",
			change: func(c *card) {
				c.ClockHertz.SM = some(1.2e9)
				c.PowerLimitWatts = some(690)
			},
			want: healthy,
		},
		"slower with set clocks": {
			gpus: "H100:4",
			change: func(c *card) {
				c.ClockHertz.SM = some(1.2e9)
				c.Throttled.AppClocks = yes
			},
			want: healthy,
		},
		"slower on another job": {
			gpus: "H100:4",
			change: func(c *card) {
				c.ClockHertz.SM = some(1.2e9)
				c.Memory.UsedBytes = some(3e9)
			},
			want: healthy,
		},
		"slower than another model": {
			gpus:   "A100,H100:3",
			change: func(*card) {},
			want:   healthy,
		},
	})
}

func TestConditionsOfMissingReadings(t *testing.T) {
	testConditions(t, map[string]conditionCase{
		"only a name, memory and clocks": {
			gpus:   "H100",
			change: func(c *card) { c.Readings = gpu.Readings{Memory: c.Memory, ClockHertz: c.ClockHertz} },
			want:   healthy,
		},
		"unified memory": {
			gpus: "H100",
			change: func(c *card) {
				c.Memory = gpu.Memory{}
				c.PowerLimitWatts = gpu.Value{}
			},
			want: healthy,
		},
	})
}

func TestFirstVerdict(t *testing.T) {
	all := func(change func(*card)) func(*node) { return func(n *node) { n.setAll(change) } }
	first := func(change func(*card)) func(*node) { return func(n *node) { n.set(0, change) } }
	narrow := func(c *card) { c.PCIe.Width = some(8) }
	noProcesses := func(c *card) { c.Processes = gpu.Some([]gpu.Process{}) }
	cases := map[string]struct {
		gpus    string
		prepare func(*node)
		want    string
	}{
		"recovery action and no event": {
			gpus: "H100", prepare: first(ask(gpu.RecoveryGPUReset)), want: "unhealthy reset_gpu recovery_action",
		},
		"0 of 12 links on all":   {gpus: "A100:8", prepare: all(linksUp(0)), want: healthy},
		"12 of 18 links on all":  {gpus: "H100:8", prepare: all(linksUp(12)), want: healthy},
		"0 beside seven with 18": {gpus: "H100:8", prepare: first(linksUp(0)), want: "unhealthy reset_gpu links_down"},
		"unbridged beside bridged": {
			gpus: "A100:3",
			prepare: func(n *node) {
				n.setAll(func(c *card) { c.NVLink.SwitchLinks = some(0) })
				n.set(0, linksUp(0))
			},
			want: healthy,
		},
		"x8 by design":        {gpus: "T4:4", prepare: all(narrow), want: healthy},
		"x8 in a second slot": {gpus: "RTX5070Ti:2", prepare: first(narrow), want: healthy},
		"x8 beside three x16": {gpus: "T4:4", prepare: first(narrow), want: inspect + "narrow_link"},
		"a PID namespace": {
			gpus: "H100",
			prepare: func(n *node) {
				n.driver.HidesProcesses = true
				n.set(0, noProcesses)
			},
			want: healthy,
		},
		"page cache on a Grace superchip": {
			gpus: "H100",
			prepare: first(func(c *card) {
				c.id.Model = "NVIDIA GH200 480GB"
				noProcesses(c)
			}),
			want: healthy,
		},
	}
	for name, c := range cases {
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
			c.Throttled.SWThermal = yes
			c.PowerWatts = some(999)
			c.ClockHertz.SM = some(1e9)
			c.PCIe.Generation = some(1)
			c.Processes = gpu.Some([]gpu.Process{})
			c.Fabric.State = gpu.FabricInProgress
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
