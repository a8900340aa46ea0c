//go:build !linux && !windows

package child

// limitMemory does nothing, because macOS does not enforce limits on a process's memory.
// There, only the parent's timeout bounds what a child can take.
func limitMemory(uint64) error { return nil }
