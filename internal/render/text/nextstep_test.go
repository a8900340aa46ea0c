package text

import (
	"strings"
	"testing"

	"github.com/gputl/gputl/health"
)

func TestNextStepTellsAPolicysCheckFromTheBuiltInOneOfItsName(t *testing.T) {
	for want, f := range map[string]health.Finding{
		"Check that nvidia-gridd":     {Check: "license", Reason: "unlicensed", Action: health.CheckDriver},
		"Check that the driver":       {Check: "license", Reason: "license", Action: health.CheckDriver},
		"Power the machine off":       {Check: "inforom", Reason: "corrupt", Action: health.InspectHardware},
		"Have the machine inspected.": {Check: "inforom", Reason: "inforom", Action: health.InspectHardware},
	} {
		step, _ := NextStep(health.Verdict{Action: f.Action, Findings: []health.Finding{f}}, nil, nil)
		if !strings.HasPrefix(step, want) {
			t.Errorf("%s/%s: got %q, want %q first", f.Check, f.Reason, step, want)
		}
	}
}
