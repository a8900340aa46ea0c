//go:build unix

package testkit

import (
	"syscall"
	"time"
)

// CPUTime returns the CPU time that this whole process has used, so it includes the garbage collector's.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	Check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
