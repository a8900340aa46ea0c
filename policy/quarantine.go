package policy

import (
	"fmt"
	"time"

	"github.com/gputl/gputl/internal/base/child"
)

// A quarantine holds the rules that have ended a child process. Such a rule is not called for a while, and each of
// its calls fails for the same reason. It is tried again later, since the readings that made it run away may pass.
type quarantine map[ruleID]*quarantinedRule

type quarantinedRule struct {
	// reason is nil once the quarantine has been lifted.
	reason  error
	until   time.Time
	backoff child.Backoff
}

// add puts a rule in quarantine, and returns the error for its calls.
func (q quarantine) add(r rule, cause error) error {
	entry := q[r.id]
	if entry == nil {
		entry = &quarantinedRule{backoff: child.Backoff{First: time.Minute, Max: time.Hour}}
		q[r.id] = entry
	}
	entry.reason = fmt.Errorf("%s: %s: %w; the rule is in quarantine", r.at, r.name, cause)
	entry.until = time.Now().Add(entry.backoff.Fail())
	return entry.reason
}

// liftOne gives one rule of a round another try, if its time is up. One is enough, since a rule that runs away
// again costs the round a restart.
func (q quarantine) liftOne(calls []call) {
	for _, c := range calls {
		if q.reason(c.rule) != nil && time.Now().After(q[c.rule].until) {
			q[c.rule].reason = nil
			return
		}
	}
}

// reason returns nil for a rule that is not in quarantine.
func (q quarantine) reason(id ruleID) error {
	if entry := q[id]; entry != nil {
		return entry.reason
	}
	return nil
}

func (q quarantine) reasons() map[ruleID]error {
	reasons := map[ruleID]error{}
	for id, entry := range q {
		reasons[id] = entry.reason
	}
	return reasons
}
