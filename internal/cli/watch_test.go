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
	e, frames, down := &env{ctx: ctx, format: "json", out: &printer{w: &out}}, 0, errors.New("gputld is down")
	Equal(t, "error at the start", watch(e, time.Millisecond, func(*env) error { return down }), down)
	Equal(t, "error", watch(e, time.Millisecond, func(e *env) error {
		switch frames++; frames {
		case 2:
			return down
		case 4:
			interrupt()
		}
		return e.report([]int{frames}, nil)
	}), nil)
	Equal(t, "output", out.String(), "[1]\n[3]\n")
}
