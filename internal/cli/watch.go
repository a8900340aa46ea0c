package cli

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/gputl/gputl/internal/render/text"
)

// The alternate screen leaves what was on the terminal as it was. Lines do not wrap there, which would scroll.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// watch repeats a command until it is interrupted. It outlasts a restart of gputld, but fails if the first try does.
func watch(e *env, interval time.Duration, once func(*env) error) error {
	ctx, stop := signal.NotifyContext(e.ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	inPlace := e.format != "json" && isScreen(os.Stdout)
	for first, tick := true, time.Tick(interval); e.out.err == nil; first = false {
		var frame strings.Builder
		inner := *e
		inner.ctx, inner.oneLine, inner.out = ctx, true, &printer{w: &frame, colour: e.out.colour}
		if e.format != "json" {
			inner.out.line(dim, "%s, every %s. Ctrl-C ends it.", text.When(time.Now()), interval)
		}
		switch err := once(&inner); {
		case ctx.Err() != nil:
			return nil
		case err != nil && first:
			return err
		case err != nil && inPlace:
			inner.out.line(red, "%v", err)
		case err != nil:
			warn(err.Error())
		}
		switch {
		case inPlace && first:
			e.out.write(enterScreen)
			defer e.out.write(leaveScreen)
			fallthrough
		case inPlace:
			e.out.write(fitScreen(frame.String()))
		case first || e.format == "json":
			e.out.write(frame.String())
		default:
			e.out.write("\n" + frame.String())
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
	return nil
}

// fitScreen draws a frame over the last one. If it is too tall it keeps the top, which has the worst news.
func fitScreen(frame string) string {
	lines := strings.Split(strings.TrimSuffix(frame, "\n"), "\n")
	if _, rows, err := term.GetSize(int(os.Stdout.Fd())); err == nil && rows > 1 && len(lines) > rows {
		lines = append(lines[:rows-1], fmt.Sprintf("… and %d more lines", len(lines)-rows+1))
	}
	return "\x1b[H\x1b[2K" + strings.Join(lines, "\n\x1b[2K") + "\x1b[J"
}
