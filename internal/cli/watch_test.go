package cli

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestWatchOutlastsAGapButNotAFailedStart(t *testing.T) {
	var out strings.Builder
	ctx, interrupt := context.WithCancel(t.Context())
	e := &env{ctx: ctx, format: "json", out: &printer{w: &out}}
	down := errors.New("gputld is down")
	ErrorIs(t, "error at the start", watch(e, time.Millisecond, func(*env) error { return down }), down)

	frame := 0
	err := watch(e, time.Millisecond, func(e *env) error {
		frame++
		switch frame {
		case 2:
			return down
		case 4:
			interrupt()
		}
		return e.report([]int{frame}, nil)
	})
	Equal(t, "error", err, nil)
	Equal(t, "output", out.String(), "[1]\n[3]\n")
}
