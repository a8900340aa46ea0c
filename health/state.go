package health

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/store"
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
			if f == nil || f.State.Compare(Healthy) <= 0 || !slices.Contains(actions, f.Action) || (f.Check == xid) != (f.Event != nil) {
				return false
			}
		}
	}
	return true
}

func (j *judge) marshal() ([]byte, error) {
	s := j.state
	s.Events, s.LastEventID = j.history.all(), j.history.lastID
	return json.Marshal(s)
}

// cursors say how far each of the latest logs has been read.
type cursors []cursor

type cursor struct {
	Log    string `json:"log"`
	Offset int64  `json:"offset"`
}

const maxCursors = 8

// advance moves a log's cursor to a place, and reports whether that had not been read before.
func (c *cursors) advance(place gpu.LogPlace) bool {
	if place.Log == "" {
		return true
	}
	i := slices.IndexFunc(*c, func(k cursor) bool { return k.Log == place.Log })
	if i < 0 {
		*c = append((*c)[max(0, len(*c)+1-maxCursors):], cursor{place.Log, place.Offset})
		return true
	}
	if place.Backlog && place.Offset <= (*c)[i].Offset {
		return false
	}
	(*c)[i].Offset = place.Offset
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
