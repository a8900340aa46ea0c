package cli

import (
	"strings"
	"testing"

	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/internal/fleet"
)

func TestFleetGivesEachStepOnce(t *testing.T) {
	report := &fleet.Report{Problems: []fleet.Problem{
		{Node: "n1", Check: "xid", Reason: "xid_79", State: health.Unhealthy, Action: health.RebootNode},
		{Node: "n2", Check: "presence", Reason: "lost", State: health.Unhealthy, Action: health.RebootNode},
		{Node: "n3", Check: "site_rule", Reason: "old_vbios", State: health.Degraded, Action: health.None},
		{Node: "n4", Check: "temperature", Reason: "too_hot", State: health.Degraded, Action: health.InspectHardware},
	}}
	var out strings.Builder
	printFleet(&printer{w: &out}, report, 3)
	Equal(t, "steps for reboot_node", strings.Count(out.String(), "reboot_node:"), 1)
	Matches(t, "output", out.String(), `old_vbios: +Run gputl health on the node`)
	Contains(t, "output", out.String(), "Problems that are not shown: 1.")
	Lacks(t, "output", out.String(), "too_hot")
}
