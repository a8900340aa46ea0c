package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

func declarePause(d declarer) {
	cmd := d.command(mend, "pause", "Have gputld let go of the driver, so that a GPU can be reset. With a command after --, run it and then resume.",
		"pause -- nvidia-smi --gpu-reset -i 3", "pause --for 30m")
	length := cmd.Flag("for", "When the pause ends by itself. While a command runs, it is extended.").Default("10m").Duration()
	command := cmd.Arg("command", "Such as: -- nvidia-smi --gpu-reset -i 0").Strings()
	d.asks(cmd, func(e *env, c *api.Client) error {
		var state api.Pause
		pause := func() error { return c.Post(e.ctx, "pause", api.PauseRequest{Seconds: length.Seconds()}, &state) }
		if len(*command) > 0 {
			if _, err := time.ParseDuration((*command)[0]); err == nil {
				return exit{2, errors.New("give the time with --for, as in: gputl pause --for 10m")}
			}
			resume := func() error { return c.Post(e.ctx, "resume", nil, &state) }
			if list, err := c.GPUs(e.ctx); err == nil && list.Driver.Paused {
				fmt.Fprintln(os.Stderr, "gputld is already paused. That pause is left as it is.")
				pause, resume = func() error { return nil }, func() error { return nil }
			}
			return runPaused(*command, *length, pause, resume)
		}
		if err := pause(); err != nil {
			return err
		}
		return e.report(state, func(p *printer) { p.line(plain, "Paused until %s, or until gputl resume.", text.When(state.Until)) })
	})

	d.asks(d.command(mend, "resume", "End a pause.",
		"resume"), func(e *env, c *api.Client) error {
		var state api.Pause
		if err := c.Post(e.ctx, "resume", nil, &state); err != nil {
			return err
		}
		return e.report(state, func(p *printer) { p.line(plain, "Resumed.") })
	})
}

// runPaused runs a command during a pause, and ends with its status. If gputl itself is killed, the pause runs out.
func runPaused(command []string, length time.Duration, pause, resume func() error) (err error) {
	cmd := exec.Command(command[0], command[1:]...)
	if cmd.Err != nil {
		return exit{127, cmd.Err}
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)

	if err := pause(); err != nil {
		return err
	}
	defer func() {
		if resumeErr := resume(); resumeErr != nil {
			err = fmt.Errorf("could not resume: %w", resumeErr)
		}
	}()
	if err := cmd.Start(); err != nil {
		return exit{127, err}
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for extend := time.Tick(length / 3); ; {
		select {
		case s := <-signals:
			if s != os.Interrupt { // The terminal has sent that one to the command too.
				_ = cmd.Process.Signal(s) // It may just have ended.
			}
		case <-extend:
			if err := pause(); err != nil {
				fmt.Fprintf(os.Stderr, "gputl: could not extend the pause: %s\n", safe(err.Error()))
			}
		case err := <-done:
			var failed *exec.ExitError
			if errors.As(err, &failed) {
				return exit{status: cmp.Or(max(failed.ExitCode(), 0), 1)}
			}
			return err
		}
	}
}
