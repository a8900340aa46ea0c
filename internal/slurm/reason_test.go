package slurm

import (
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// Sites match these reasons in scripts, and Slurm keeps them through an upgrade. Never change one.
func TestDrainReasonsStay(t *testing.T) {
	verdict := func(state health.State, check, reason string, action health.Action) health.Verdict {
		return health.Verdict{Findings: []health.Finding{{Check: check, Reason: reason, State: state, Action: action}}}
	}
	failed := func(count int) (gpus []*api.GPU) {
		for i := range count {
			g := &api.GPU{Health: verdict(health.Unhealthy, "xid", "xid_48", health.ResetGPU)}
			g.Index = gpu.Some(i)
			gpus = append(gpus, g)
		}
		return gpus
	}
	var sound, simulated, badSwitch, noDriver api.GPUList
	simulated.Driver.Source = "sim"
	badSwitch.Node = verdict(health.Unhealthy, "xid", "sxid_12020", health.RebootNode)
	noDriver.Node = verdict(health.Unknown, "presence", "no_driver", health.CheckDriver)
	noDriver.Driver.Error = &api.DriverError{Reason: gpu.ReasonVersionMismatch}

	const three = "gputl: GPU 0 xid_48 (reset_gpu), GPU 1 xid_48 (reset_gpu), GPU 2 xid_48 (reset_gpu)"
	for want, got := range map[string]string{
		"gputl: GPU 0 xid_48 (reset_gpu)":               faultOf(sound, failed(1), 0).reason,
		"gputl: GPU 0 xid_48 (reset_gpu), simulated":    faultOf(simulated, failed(1), 0).reason,
		"gputl: node sxid_12020 (reboot_node)":          faultOf(badSwitch, nil, 0).reason,
		"gputl: driver version_mismatch (check_driver)": faultOf(noDriver, nil, 0).reason,
		three + ", 2 more":                              faultOf(sound, failed(5), 0).reason,

		three + "; twice in a day, so resume it by hand": faultOf(sound, failed(3), 0).reason + byHand,
	} {
		Equal(t, "reason", got, want)
		Equal(t, "what is taken for ours", ourReason.FindString(want), want)
	}
}
