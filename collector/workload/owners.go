package workload

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os/user"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/gputl/gputl/collector/gpu"
)

const (
	// lookupWait is how long a new process is waited for. /proc answers in
	// microseconds, but not while cgroups are locked or a directory of users is down.
	lookupWait = 20 * time.Millisecond
	// A process may be moved to another cgroup, and its PID be used anew.
	lookAgainAfter = 30 * time.Second
	// keepRounds is for how many snapshots a process is kept that is in none. Callers may be a few apart.
	keepRounds = 4
	maxUsers   = 1024
)

// owners looks up processes, on one goroutine at most.
type owners struct {
	procfs string
	// users is by id, and belongs to that goroutine.
	users map[string]string

	mu      sync.Mutex
	known   map[int]*lookup
	round   uint64
	lookups uint64
	// busy is closed when the goroutine ends. It is nil if there is none.
	busy            chan struct{}
	began, caughtUp time.Time
	err             error
	failures        uint64
}

type lookup struct {
	owner *owner // Nil if the process could not be read.
	at    time.Time
	round uint64
}

func (o *owners) start(procfs string) {
	o.procfs, o.known, o.users = procfs, map[int]*lookup{}, map[string]string{}
}

// count rises with each lookup.
func (o *owners) count() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lookups
}

// of returns the owners of a snapshot's processes, as far as they are known, and the count that this is as of.
func (o *owners) of(s *gpu.Snapshot) (map[int]*owner, uint64) {
	// The PIDs of a saved report are another machine's.
	if o.procfs == "" || s.Driver.Saved {
		return nil, 0
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	due, anyNew := o.note(s)
	if len(due) > 0 && o.busy == nil {
		o.busy, o.began = make(chan struct{}), time.Now()
		go o.lookUp(due)
	}
	if busy, wait := o.busy, lookupWait-time.Since(o.began); anyNew && wait > 0 {
		o.mu.Unlock()
		select {
		case <-busy:
		case <-time.After(wait):
		}
		o.mu.Lock()
	}
	if o.busy == nil {
		o.caughtUp = time.Now()
	}
	found := make(map[int]*owner, len(o.known))
	for pid, l := range o.known {
		found[pid] = l.owner
	}
	return found, o.lookups
}

func (o *owners) note(s *gpu.Snapshot) (due []int, anyNew bool) {
	o.round++
	now := time.Now()
	for i := range s.GPUs {
		for _, p := range s.GPUs[i].Readings.Processes.Or(nil) {
			l := o.known[p.PID]
			if l == nil {
				l = &lookup{}
				o.known[p.PID] = l
			}
			if l.round != o.round && now.Sub(l.at) >= lookAgainAfter {
				due, anyNew = append(due, p.PID), anyNew || l.at.IsZero()
			}
			l.round = o.round
		}
	}
	maps.DeleteFunc(o.known, func(_ int, l *lookup) bool { return o.round-l.round >= keepRounds })
	return due, anyNew
}

func (o *owners) lookUp(pids []int) {
	var trouble error
	for _, pid := range pids {
		found, err := o.read(pid)
		o.mu.Lock()
		if l := o.known[pid]; l != nil {
			l.owner, l.at = found, time.Now()
			o.lookups++
		}
		if err != nil {
			trouble, o.failures = err, o.failures+1
		}
		o.mu.Unlock()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.busy)
	o.busy, o.err = nil, trouble
}

// read returns nothing for a process that has ended.
func (o *owners) read(pid int) (*owner, error) {
	root, err := procfs.NewFS(o.procfs)
	if err != nil {
		return nil, err
	}
	process, err := root.Proc(pid)
	var cgroups []procfs.Cgroup
	if err == nil {
		cgroups, err = process.Cgroups()
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	paths := make([]string, len(cgroups))
	for i, c := range cgroups {
		paths[i] = c.Path
	}
	found, uid := ownerOf(paths)
	if status, err := process.NewStatus(); err == nil {
		uid = cmp.Or(uid, strconv.FormatUint(status.UIDs[0], 10))
	}
	switch {
	case uid != "" && !found.inPod:
		found.User = o.userName(uid)
	case found.Kind == gpu.WorkloadUser: // It ended between the two files.
		return nil, nil
	}
	return &found, nil
}

func (o *owners) userName(uid string) string {
	if name, ok := o.users[uid]; ok {
		return name
	}
	u, err := user.LookupId(uid)
	if err != nil {
		return uid
	}
	if len(o.users) >= maxUsers {
		clear(o.users)
	}
	o.users[uid] = u.Username
	return u.Username
}

// state tells of the lookups as if they were a Source.
func (o *owners) state() *feedState {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := &feedState{answered: o.caughtUp, err: o.err, failures: o.failures}
	if !o.caughtUp.IsZero() {
		s.answer = &Allocations{}
	}
	if o.busy != nil {
		s.asked = o.began
	}
	return s
}
