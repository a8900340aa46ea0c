package child

import (
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// limitMemory has the kernel refuse the process more address space than it has now, plus extraBytes.
//
// RLIMIT_DATA would not do. Go reserves addresses first and maps memory over them later, and Linux lets one such
// mapping of any size pass that limit.
func limitMemory(extraBytes uint64) error {
	// If a container runs out of memory all the same, the kernel should pick this process. That is only a hint.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)

	startSpareThreads()
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages uint64
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return fmt.Errorf("read /proc/self/statm: %w", err)
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_AS, &limit); err != nil {
		return err
	}
	limit.Cur = min(limit.Cur, pages*uint64(os.Getpagesize())+extraBytes*addressesPerByte)
	return unix.Setrlimit(unix.RLIMIT_AS, &limit)
}

// spareThreads is more than a child with one or two processors has in system calls at once.
const spareThreads = 6

// startSpareThreads leaves the runtime with idle threads. With cgo, each new thread takes as much address space as
// "ulimit -s" says, which may be more than the whole limit.
func startSpareThreads() {
	var started sync.WaitGroup
	started.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		}()
	}
	started.Wait()
}
