package readings

import (
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/dev/testkit"
)

func TestPCIeBandwidth(t *testing.T) {
	x16 := gpu.Some(16.0)
	testkit.Equal(t, "Gen1 x16", pcieBandwidth(gpu.Some(1.0), x16), gpu.Some(4e9))
	testkit.Equal(t, "Gen4 x16", pcieBandwidth(gpu.Some(4.0), x16), gpu.Some(31_507_692_307.0))
	testkit.Equal(t, "unknown", pcieBandwidth(gpu.Value{}, x16), gpu.Value{})
}
