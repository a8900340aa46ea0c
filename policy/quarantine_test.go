package policy

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/gputl/gputl/internal/base/child"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestARuleThatKeepsRunningAwayIsTriedLessAndLess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := quarantine{}
		var minutes []int
		for range 8 {
			ErrorIs(t, "reason", q.add(rule{id: 0}, child.ErrTimeout), child.ErrTimeout)
			began := time.Now()
			for q.reason(0) != nil {
				time.Sleep(10 * time.Second)
				q.liftOne([]call{{rule: 0}})
			}
			minutes = append(minutes, int(time.Since(began).Minutes()))
		}
		DeepEqual(t, "minutes in quarantine", minutes, []int{1, 2, 4, 8, 16, 32, 60, 60})
	})
}

func TestARoundRetriesOnlyOneRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := quarantine{}
		for id := range ruleID(3) {
			ErrorIs(t, "reason", q.add(rule{id: id}, child.ErrOutOfMemory), child.ErrOutOfMemory)
		}
		time.Sleep(time.Hour)
		q.liftOne([]call{{rule: 1}, {rule: 2}})
		ErrorIs(t, "the rule of another round", q.reason(0), child.ErrOutOfMemory)
		ErrorIs(t, "the first rule", q.reason(1), nil)
		ErrorIs(t, "the second rule", q.reason(2), child.ErrOutOfMemory)
	})
}
