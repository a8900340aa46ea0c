package smireport

import "github.com/gputl/gputl/collector/gpu"

// infoROMCorruptOf takes an infoROM for sound if it gives its version, and no field has failed for corruption.
func infoROMCorruptOf(g *node) gpu.Flag {
	if g.says("Corrupted infoROM") {
		return gpu.Some(true)
	}
	if g.child("inforom_version").text("image_version", "img_version") != "" {
		return gpu.Some(false)
	}
	return gpu.Flag{}
}
