package health

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/store"
)

// stateVersion is the version of the stored form of state.
const stateVersion = 1

// state is what outlasts the process. It is one file, so that findings and cursors always agree.
type state struct {
	BootID        string    `json:"boot_id"`
	DriverVersion string    `json:"driver_version"`
	GPUs          []*record `json:"gpus"`
	Node          *record   `json:"node"`
	// Forgotten holds the addresses at which an operator has said that no GPU is expected.
	Forgotten   []string `json:"forgotten,omitempty"`
	Cursors     cursors  `json:"cursors,omitempty"`
	Events      []Event  `json:"events,omitempty"`
	LastEventID uint64   `json:"last_event_id"`
}

// records returns those of the GPUs, and then the node's.
func (s *state) records() []*record { return append(slices.Clip(s.GPUs), s.Node) }

// Valid reports whether stored state can be used.
func (s *state) Valid() bool {
	for _, r := range s.records() {
		if r == nil || r != s.Node && r.Device.UUID == "" {
			return false
		}
		for _, f := range r.Findings {
			if f == nil || f.State.Compare(Healthy) <= 0 || !slices.Contains(actions, f.Action) {
				return false
			}
			if f.Check != driverLog && (f.Check == xid) != (f.Event != nil) {
				return false
			}
		}
	}
	return true
}

func (j *evaluator) marshal() ([]byte, error) {
	s := j.state
	s.Events, s.LastEventID = j.history.all(), j.history.lastID
	return json.Marshal(s)
}

// storedFinding is the form of a finding on disk. The first release refuses a file in which any check but xid has
// an event, so that of another check goes under a key that it ignores, and a downgrade still starts.
type storedFinding struct {
	plainFinding
	LogEvent *eventState `json:"log_event,omitempty"`
}

// plainFinding has none of the methods of finding.
type plainFinding finding

func (f *finding) MarshalJSON() ([]byte, error) {
	stored := storedFinding{plainFinding: plainFinding(*f)}
	if f.Check != xid {
		stored.Event, stored.LogEvent = nil, f.Event
	}
	return json.Marshal(stored)
}

func (f *finding) UnmarshalJSON(data []byte) error {
	var stored storedFinding
	err := json.Unmarshal(data, &stored)
	*f = finding(stored.plainFinding)
	f.Event = cmp.Or(f.Event, stored.LogEvent)
	return err
}

// cursors say how far each of the latest logs has been read.
type cursors []cursor

type cursor struct {
	Log    string `json:"log"`
	Offset int64  `json:"offset"`
	Part   int    `json:"part,omitempty"`
}

const maxCursors = 8

// advance moves a log's cursor to a place, and reports whether that had not been read before.
func (c *cursors) advance(place gpu.LogPlace) bool {
	if place.Log == "" {
		return true
	}
	i := slices.IndexFunc(*c, func(k cursor) bool { return k.Log == place.Log })
	if i < 0 {
		*c = append((*c)[max(0, len(*c)+1-maxCursors):], cursor{place.Log, place.Offset, place.Part})
		return true
	}
	last := &(*c)[i]
	if place.Backlog && cmp.Or(cmp.Compare(place.Offset, last.Offset), cmp.Compare(place.Part, last.Part)) <= 0 {
		return false
	}
	last.Offset, last.Part = place.Offset, place.Part
	return true
}

// saveTimeout is how long a verdict waits for the disk. One that hangs must not stop the verdicts.
const saveTimeout = time.Second

// A keeper writes state to its file, and knows how that goes. Only trouble may be used concurrently.
type keeper struct {
	file    *store.File
	log     *slog.Logger
	trouble atomic.Pointer[error]
	// writing is the result of a write that has taken too long, if there is one.
	writing chan error
	tried   time.Time
}

func openKeeper(path string, log *slog.Logger) (*keeper, *state) {
	file, stored, err := store.Open[state](path, stateVersion)
	k := &keeper{file: file, log: log}
	file.TakeOver() // Both monitors watch the same GPUs, so the other stores nothing that this one misses.
	if errors.Is(err, store.ErrCorrupt) {
		stored = &state{Node: &record{}}
		message := "The stored findings were corrupt, so a fault from before may be missing."
		if aside, asideErr := file.PutAside(); asideErr == nil {
			log.Error("the state file is corrupt; it was put aside, and its findings are lost", "path", aside)
			err = nil
		}
		stored.Node.Findings = []*finding{{Finding: Finding{
			Check: presence, State: Unknown, Action: None, Reason: findingsLost, Message: message, Since: time.Now(),
		}}}
	}
	k.note(err)
	return k, stored
}

func (k *keeper) err() error { return *k.trouble.Load() }

func (k *keeper) note(err error) {
	before := k.trouble.Swap(&err)
	switch failedBefore := before != nil && *before != nil; {
	case err != nil && !failedBefore:
		k.log.Error("cannot store findings; they are kept in memory only", "err", err)
	case err == nil && failedBefore:
		k.log.Info("findings are stored again")
	}
}

func (k *keeper) save(data []byte) error {
	k.tried = time.Now()
	if k.writing != nil && len(k.writing) == 0 {
		return k.err()
	}
	done := make(chan error, 1)
	go func() { done <- k.file.Save(data) }()
	select {
	case err := <-done:
		k.writing = nil
		k.note(err)
	case <-time.After(saveTimeout):
		k.writing = done
		k.note(fmt.Errorf("write the state file: %w", os.ErrDeadlineExceeded))
	}
	return k.err()
}

func (k *keeper) close() {
	if k.writing == nil || len(k.writing) > 0 {
		k.file.Close()
	}
}
