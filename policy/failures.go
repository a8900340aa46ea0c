package policy

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// logInterval bounds the lines that one failing rule logs.
const logInterval = 10 * time.Minute

// A Failure is the record of one rule's failed calls.
type Failure struct {
	Rule  string `json:"rule"`
	Count uint64 `json:"count"`
	// Error and Time are those of the latest failure. They are empty if there was none since the policy was loaded.
	Error string    `json:"error"`
	Time  time.Time `json:"time"`

	loggedAt time.Time
}

// Failures returns a record for each rule of the policy in force, in the order of their names.
func (e *Engine) Failures() (all []Failure) { return e.failures.list() }

// A failureLog counts and logs the failed calls of the rules in force.
type failureLog struct {
	log    *slog.Logger
	mu     sync.Mutex
	byRule map[string]*Failure
}

// reset starts the records of a new policy. A rule that keeps its name keeps its count, which is a counter's value.
func (l *failureLog) reset(rules []rule) {
	l.mu.Lock()
	defer l.mu.Unlock()
	byRule := map[string]*Failure{}
	for _, r := range rules {
		failure := &Failure{Rule: r.name}
		if before := l.byRule[r.name]; before != nil {
			failure.Count = before.Count
		}
		byRule[r.name] = failure
	}
	l.byRule = byRule
}

func (l *failureLog) list() []Failure {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []Failure
	for _, name := range slices.Sorted(maps.Keys(l.byRule)) {
		all = append(all, *l.byRule[name])
	}
	return all
}

func (l *failureLog) note(rule string, err error) {
	if shouldLog := l.count(rule, err); shouldLog {
		l.log.Error("a rule has failed", "rule", rule, "err", err)
	}
}

func (l *failureLog) count(rule string, err error) (shouldLog bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	failure := l.byRule[rule]
	if failure == nil {
		// The call was one of a policy that has been replaced.
		return false
	}
	failure.Count++
	failure.Error = err.Error()
	failure.Time = time.Now()
	if failure.Time.Sub(failure.loggedAt) < logInterval {
		return false
	}
	failure.loggedAt = failure.Time
	return true
}
