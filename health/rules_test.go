package health_test

import (
	"strings"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

var persistenceCheck = siteCheck{"site", func(e *health.Exam) {
	switch on, ok := e.GPU.Readings.PersistenceMode.Get(); {
	case !ok:
		e.PassWithout("persistence")
	case on:
		e.PassWithout("fans")
	default:
		e.Fail(health.Condition{
			Reason: "no_persistence",
			State:  health.Unhealthy,
			Action: health.CheckDriver,
			Inputs: []string{"persistence"},
		})
	}
}}

func setting(check, name string, value float64) map[string]health.Tuning {
	return map[string]health.Tuning{check: {Settings: map[string]float64{name: value}}}
}

type siteCheck struct {
	name    string
	examine func(*health.Exam)
}

func (c siteCheck) Name() string           { return c.name }
func (c siteCheck) Examine(e *health.Exam) { c.examine(e) }

func TestAddedChecksAndSettings(t *testing.T) {
	story(t, "H100", func(n *node) {
		n.options = []health.Option{health.WithRules(health.Rules{
			Checks: []health.Check{
				siteCheck{"broken", func(*health.Exam) { panic("oops") }},
				persistenceCheck,
			},
			Tunings: setting("temperature", "shutdown_margin_celsius", 10),
		})}
		n.start()
		n.want(0, healthy)
		AtLeast(t, "failures", n.scrape().Values("gpu_health_check_errors_total", "check=broken")[0], 1)
		n.set(0, func(c *card) { c.PersistenceMode = no })
		n.set(0, heat(85))
		n.want(0, "unhealthy inspect_hardware near_shutdown no_persistence")
		Equal(t, "checks", len(n.monitor.Checks()), len(health.BuiltInChecks())+2)

		for _, bad := range []health.Rules{
			{Checks: []health.Check{siteCheck{name: "ecc"}}},
			{Checks: []health.Check{siteCheck{name: "A b"}}},
			{Tunings: setting("ecc", "nothing", 1)},
			{Tunings: setting("ecc", "storm_hold_seconds", -1)},
			{Tunings: setting("nothing", "x", 1)},
			{Xids: map[int]health.XidRule{94: {State: health.Unknown, Action: health.None}}},
		} {
			NotEqual(t, "error of SetRules", n.monitor.SetRules(bad), nil)
			n.want(0, "unhealthy inspect_hardware near_shutdown no_persistence")
			_, err := health.NewMonitor(n.sampler, health.WithRules(bad))
			NotEqual(t, "error of NewMonitor", err, nil)
		}
	})
}

func TestAnAddedCheckEndsWithItsInputOrItself(t *testing.T) {
	story(t, "H100", func(n *node) {
		rules := health.Rules{Checks: []health.Check{persistenceCheck}}
		n.options = []health.Option{health.WithRules(rules)}
		n.start()
		n.set(0, func(c *card) { c.PersistenceMode = no })
		n.set(0, func(c *card) { c.PersistenceMode = gpu.Flag{} })
		n.restart()
		n.want(0, "unhealthy check_driver no_persistence")
		n.set(0, func(c *card) { c.PersistenceMode = yes })
		n.want(0, healthy)

		n.set(0, func(c *card) { c.PersistenceMode = no })
		Check(n.monitor.SetRules(health.Rules{}))
		n.want(0, healthy)
		Check(n.monitor.SetRules(rules))
		n.want(0, "unhealthy check_driver no_persistence")
		n.options = nil
		n.restart()
		n.want(0, healthy)
	})
}

func TestShadowAndDisabled(t *testing.T) {
	running(t, "H100:2", func(n *node) {
		n.xid(0, 48)
		Check(n.monitor.SetRules(health.Rules{Tunings: map[string]health.Tuning{"xid": {Shadow: true}}}))
		n.wantNode(healthy)
		n.scrape().Want(t, "gpu_health_shadow_finding check=xid state=unhealthy reason=xid_48", 1)
		n.scrape().Want(t, "gpu_health_finding")

		disabled := map[string]health.Tuning{"xid": {Disabled: true}, "presence": {Disabled: true}}
		Check(n.monitor.SetRules(health.Rules{Tunings: disabled}))
		n.wantNode(healthy)
		n.scrape().Want(t, "gpu_health_shadow_finding")
		n.set(1, func(c *card) { c.err = gpu.ErrLost })
		n.want(1, "unknown check_driver")

		Check(n.monitor.SetRules(health.Rules{}))
		n.want(0, "unhealthy reset_gpu xid_48")
		n.want(1, "unhealthy reboot_node lost")
	})
}

func TestExpectations(t *testing.T) {
	is := func(want string) func(string) bool { return func(model string) bool { return model == want } }
	h100, t4 := is("NVIDIA H100 80GB HBM3"), is("Tesla T4")
	story(t, "H100:2", func(n *node) {
		expect := func(x ...health.Expectation) { Check(n.monitor.SetRules(health.Rules{Expectations: x})) }
		n.setAll(func(c *card) {
			linksUp(12)(c)
			c.PCIe.Width, c.ECC.Enabled = some(8), no
		})
		n.start()
		n.wantNode(healthy)
		expect(health.Expectation{Applies: t4, GPUs: gpu.Some(4), NVLinks: gpu.Some(18)})
		n.wantNode(healthy)
		all := health.Expectation{
			Applies: h100, GPUs: gpu.Some(3), NVLinks: gpu.Some(18), PCIeWidth: gpu.Some(16), ECC: yes,
		}
		expect(all)
		n.wantNode("unhealthy reboot_node too_few_gpus")
		n.want(0, "unhealthy reset_gpu links_down narrow_link wrong_mode")

		// What is stated replaces what was learnt, and the later statement counts.
		n.set(0, func(c *card) {
			linksUp(6)(c)
			c.PCIe.Width = some(4)
		})
		expect(all, health.Expectation{GPUs: gpu.Some(2), NVLinks: gpu.Some(6), PCIeWidth: gpu.Some(4), ECC: no})
		n.wantNode(healthy)

		n.withheld = []string{address(5)}
		n.restart()
		expect(health.Expectation{GPUs: gpu.Some(3)}, health.Expectation{NVLinks: gpu.Some(6), PCIeWidth: gpu.Some(4)})
		n.wantNode(healthy)
	})
}

func TestXidRules(t *testing.T) {
	running(t, "H100:3", func(n *node) {
		Check(n.monitor.SetRules(health.Rules{Xids: map[int]health.XidRule{
			94: {State: health.Unhealthy, Action: health.ResetGPU},
			74: {State: health.Healthy, Action: health.None},
			31: {State: health.Degraded, Action: health.None},
		}}))
		for i, code := range []int{94, 74, 31} {
			n.nvml(i, code)
			n.xid(i, code)
		}
		n.want(1, healthy)
		n.want(2, "degraded none xid_31")
		n.wait(61 * time.Minute)
		n.want(0, "unhealthy reset_gpu xid_94")
		n.want(2, healthy)
		Equal(t, "the event's state", n.monitor.Events()[0].State, health.Unhealthy)
	})
}

func TestSiteTemperatureLimit(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.set(0, heat(81))
		n.want(0, healthy)
		Check(n.monitor.SetRules(health.Rules{Tunings: setting("temperature", "max_temperature_celsius", 80)}))
		n.want(0, "degraded inspect_hardware above_site_limit")
	})
}

func TestRegisteredGPUsAreMissed(t *testing.T) {
	story(t, "H100:2", func(n *node) {
		// The bus was numbered anew without GPU-8, and GPU-7 is a virtual machine's.
		registered := []gpu.Registered{
			{Device: gpu.Device{UUID: "GPU-9", PCIBusID: address(9)}},
			{Device: gpu.Device{UUID: "GPU-8", PCIBusID: address(1)}},
			{Device: gpu.Device{UUID: "GPU-7", PCIBusID: address(7)}},
		}
		n.withheld = []string{address(7)}
		n.options = []health.Option{health.WithRegistered(func(*gpu.Snapshot) []gpu.Registered {
			n.mu.Lock()
			defer n.mu.Unlock()
			return registered
		})}
		n.start()
		n.wait(time.Minute)
		n.want(9, "unhealthy reboot_node missing")
		n.want(8, "unhealthy reboot_node missing")
		n.scrape().Want(t, "gpu_up uuid=GPU-9", 0)
		Equal(t, "GPUs", len(n.monitor.Report().GPUs), 4)
		n.xid(1, 48)
		n.want(1, "unhealthy reset_gpu xid_48")

		Must(n.monitor.Clear("1"))
		n.change(func() { registered = nil })
		n.wait(10 * time.Second)
		n.wantNode(healthy)
		n.scrape().Want(t, "gpu_up", 1, 1)
	})
}

func TestAThresholdOfZeroCondemnsNoSoundGPU(t *testing.T) {
	running(t, "H100,T4", func(n *node) {
		for check, name := range map[string]string{
			"row_remap": "retired_pages",
			"ecc":       "storm_errors_per_minute",
			"pcie":      "replays_per_minute",
			"nvlink":    "errors_per_minute",
		} {
			n.setAll(func(c *card) { c.RetiredPages.Pages.Corrected = gpu.Value{} })
			Check(n.monitor.SetRules(health.Rules{Tunings: setting(check, name, 0)}))
			n.wait(5 * time.Minute)
			n.wantNode(healthy)
		}
	})
}

func TestAnEventNamesWhomItHit(t *testing.T) {
	job := func(id string, pids ...int) gpu.Workload {
		return gpu.Workload{Holder: gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: id}, Allocated: true, PIDs: pids}
	}
	story(t, "H100:3", func(n *node) {
		n.options = []health.Option{health.WithWorkloads(func(*gpu.Snapshot) map[string][]gpu.Workload {
			return map[string][]gpu.Workload{
				"GPU-0": {job("1"), job("2", 41)},
				"GPU-1": {job("3"), job("4")},
				"GPU-2": {{Holder: gpu.Holder{Kind: gpu.WorkloadUser}}},
			}
		})}
		n.setAll(func(c *card) { c.Processes = gpu.Some([]gpu.Process{}) })
		n.xid(0, 13) // It is from before the start, when others may have held the GPU.
		n.start()
		for i := range 3 {
			n.nvml(i, 31)
			n.xid(i, 31)
		}
		n.xid(2, 43)
		n.restart()
		var hit []string
		for _, e := range n.monitor.Events() {
			hit = append(hit, "")
			for _, h := range e.Workloads {
				hit[len(hit)-1] += string(h.Kind) + h.SlurmJob
			}
		}
		Equal(t, "whom they hit", strings.Join(hit, ","), ",slurm2,slurm3slurm4,user,")
	})
}
