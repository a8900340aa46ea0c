package workload

import (
	"maps"
	"sync"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

const (
	// maxLookupWait is how long a caller waits for the owner of a new process. /proc answers in microseconds, but not
	// while cgroups are locked or a directory of users is down.
	maxLookupWait = 20 * time.Millisecond
	// lookupLifetime is how long an owner is trusted. A process can be moved to another cgroup, and its PID reused.
	lookupLifetime = 30 * time.Second
	// keepRounds is for how many snapshots a process is kept once it is absent from them. One caller's snapshot may be
	// a few behind another's.
	keepRounds = 4
)

// An ownerCache looks up the owners of processes in the background, on one goroutine at most.
type ownerCache struct {
	// reader is used only by that goroutine.
	reader ownerReader

	mu    sync.Mutex
	byPID map[int]*ownerEntry
	// round counts the snapshots that the cache has been asked about.
	round uint64
	// lookups counts the lookups that have been stored, so that a caller can tell whether any owner may have changed.
	lookups uint64
	// batchDone is closed when the goroutine ends. It is nil while there is no goroutine.
	batchDone      chan struct{}
	batchStartedAt time.Time
	// caughtUpAt is when a caller last found no lookup outstanding.
	caughtUpAt time.Time
	// err is the last error of the last batch.
	err      error
	failures uint64
}

type ownerEntry struct {
	// owner is nil until the process is looked up, and if it could not be read.
	owner      *owner
	lookedUpAt time.Time
	// lastRound is the last round whose snapshot had the process.
	lastRound uint64
}

func newOwnerCache(procfs string) *ownerCache {
	return &ownerCache{
		reader: ownerReader{procfs: procfs, userNames: map[string]string{}},
		byPID:  map[int]*ownerEntry{},
	}
}

func (c *ownerCache) lookupCount() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lookups
}

// ownersOf returns the owners of a snapshot's processes by PID, as far as they are known. It also returns the
// lookupCount at that moment.
func (c *ownerCache) ownersOf(snapshot *gpu.Snapshot) (map[int]*owner, uint64) {
	// The PIDs of a saved report are another machine's.
	if c.reader.procfs == "" || snapshot.Driver.Saved {
		return nil, 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	due, anyNew := c.startRound(snapshot)
	if len(due) > 0 && c.batchDone == nil {
		c.batchDone = make(chan struct{})
		c.batchStartedAt = time.Now()
		go c.lookUpBatch(due)
	}
	if anyNew {
		c.waitForBatch()
	}
	if c.batchDone == nil {
		c.caughtUpAt = time.Now()
	}
	owners := make(map[int]*owner, len(c.byPID))
	for pid, entry := range c.byPID {
		owners[pid] = entry.owner
	}
	return owners, c.lookups
}

// startRound notes which processes a snapshot has, and forgets those that have been absent for keepRounds. It returns
// the PIDs that are due for a lookup, and whether any of them has never had one. The caller holds c.mu.
func (c *ownerCache) startRound(snapshot *gpu.Snapshot) (due []int, anyNew bool) {
	c.round++
	now := time.Now()
	for i := range snapshot.GPUs {
		for _, process := range snapshot.GPUs[i].Readings.Processes.Or(nil) {
			entry := c.byPID[process.PID]
			if entry == nil {
				entry = &ownerEntry{}
				c.byPID[process.PID] = entry
			}
			// A process that is on several GPUs is looked up once.
			if entry.lastRound == c.round {
				continue
			}
			entry.lastRound = c.round
			if now.Sub(entry.lookedUpAt) >= lookupLifetime {
				due = append(due, process.PID)
			}
			if entry.lookedUpAt.IsZero() {
				anyNew = true
			}
		}
	}
	maps.DeleteFunc(c.byPID, func(_ int, entry *ownerEntry) bool { return c.round-entry.lastRound >= keepRounds })
	return due, anyNew
}

// waitForBatch waits until the running batch ends or is maxLookupWait old, so a stuck batch delays only its first
// callers. The caller holds c.mu, which is released during the wait.
func (c *ownerCache) waitForBatch() {
	done := c.batchDone
	remaining := maxLookupWait - time.Since(c.batchStartedAt)
	if remaining <= 0 {
		return
	}
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-done:
	case <-time.After(remaining):
	}
}

func (c *ownerCache) lookUpBatch(pids []int) {
	var lastErr error
	for _, pid := range pids {
		found, err := c.reader.read(pid)
		c.storeLookup(pid, found, err)
		if err != nil {
			lastErr = err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.batchDone)
	c.batchDone = nil
	c.err = lastErr
}

func (c *ownerCache) storeLookup(pid int, found *owner, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.byPID[pid]; entry != nil {
		entry.owner = found
		entry.lookedUpAt = time.Now()
		c.lookups++
	}
	if err != nil {
		c.failures++
	}
}

// state describes the lookups as if they were a Source, for the metrics.
func (c *ownerCache) state() *sourceState {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := &sourceState{answeredAt: c.caughtUpAt, err: c.err, failures: c.failures}
	if !c.caughtUpAt.IsZero() {
		state.answer = &Allocations{}
	}
	if c.batchDone != nil {
		state.askedAt = c.batchStartedAt
	}
	return state
}
