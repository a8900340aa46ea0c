package readings

import (
	"math"

	"github.com/gputl/gputl/collector/gpu"
)

// laneBitsPerSecond is what one lane of each PCIe generation carries: its transfers a second, times the share that
// the line code leaves for data.
var laneBitsPerSecond = [...]float64{
	1: 2.5e9 * 8 / 10,
	2: 5e9 * 8 / 10,
	3: 8e9 * 128 / 130,
	4: 16e9 * 128 / 130,
	5: 32e9 * 128 / 130,
	6: 64e9 * 242 / 256,
	7: 128e9 * 242 / 256,
}

// pcieBandwidth is what a link can carry each way, in whole bytes a second.
func pcieBandwidth(generation, width gpu.Value) gpu.Value {
	lanes, hasWidth := width.Get()
	index := int(generation.Or(0))
	if !hasWidth || index < 1 || index >= len(laneBitsPerSecond) {
		return gpu.Value{}
	}
	return gpu.Some(math.Trunc(laneBitsPerSecond[index] / 8 * lanes))
}
