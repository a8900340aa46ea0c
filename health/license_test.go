package health_test

import (
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestUnlicensedVGPUInASavedReport(t *testing.T) {
	Equal(t, "verdict", describe(reviewReadings(gpu.Readings{Licensed: no})), "degraded check_driver unlicensed")
}
