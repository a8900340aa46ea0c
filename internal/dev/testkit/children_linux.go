package testkit

import "github.com/prometheus/procfs"

// ChildrenOf returns the PIDs of a process's children, including those that it has not reaped.
func ChildrenOf(parent int) []int {
	var children []int
	for _, process := range Must(procfs.AllProcs()) {
		stat, err := process.Stat() // It fails for a process that has just ended.
		if err == nil && stat.PPID == parent {
			children = append(children, process.PID)
		}
	}
	return children
}
