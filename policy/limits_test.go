package policy

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.starlark.net/starlark"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

// On a fake clock, a sleep stands for a built-in function that cannot be stopped.
func TestCallsThatCannotBeStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Policy{config: newConfig(live, nil), program: &program{}}
		var calls []call
		started, sound := 0, 0
		for range 6 {
			r := &rule{name: "slow"}
			calls = append(calls, call{r, func(*starlark.Thread) (any, error) {
				time.Sleep(time.Minute)
				return nil, nil
			}, func(_ any, err error) {
				if fmt.Sprint(err) == "<invalid>: slow: "+errUnstoppable.Error() {
					started++
				}
			}})
		}
		calls = append(calls, call{&rule{name: "sound"}, func(*starlark.Thread) (any, error) { return nil, nil }, func(_ any, err error) {
			if err == nil {
				sound++
			}
		}})
		round := func() {
			began := time.Now()
			p.runAll(calls)
			Equal(t, "the round is within its bound", time.Since(began) <= 115*time.Millisecond, true)
		}
		for range 5 {
			round()
		}
		Equal(t, "slow calls that were started", started, 6)
		Equal(t, "rounds in which the sound rule ran", sound, 2)

		// Once they are known, they go last.
		time.Sleep(2 * time.Minute)
		round()
		Equal(t, "rounds in which the sound rule ran", sound, 3)
		time.Sleep(2 * time.Minute)
	})
}

func TestALongRuleIsNotStarvedByOneThatLoops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Policy{config: newConfig(live, nil), program: &program{}}
		var calls []call
		sound := 0
		for _, steps := range []uint64{1 << 30, 2 * quickSteps} {
			calls = append(calls, slices.Repeat([]call{{&rule{}, func(thread *starlark.Thread) (any, error) {
				_, err := starlark.ExecFileOptions(&dialect, thread, "", fmt.Sprintf("for i in range(%d): pass", steps/4), nil)
				time.Sleep(time.Duration(thread.Steps) * 40) // What those steps take on a real clock.
				return nil, err
			}, func(_ any, err error) {
				if err == nil {
					sound++
				}
			}}}, 8)...)
		}
		p.runAll(calls)
		Equal(t, "calls of the sound rule", sound, 8)
	})
}
