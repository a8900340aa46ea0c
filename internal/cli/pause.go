package cli

import (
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

// statusCannotRun is the exit status of a shell for a command that it cannot find.
const statusCannotRun = 127

func declarePause(d declarer) {
	cmd := d.command(repair, "pause", "Make gputld release the driver, so that a GPU can be reset. "+
		"Given a command after --, run it during the pause, and then resume.",
		"pause -- nvidia-smi --gpu-reset -i 3",
		"pause --for 30m")
	length := cmd.Flag("for", "How long the pause lasts, up to 24h. It is extended for as long as COMMAND runs.").
		Default("10m").Duration()
	command := cmd.Arg("command", "A command to run during the pause. Put -- before it.").Strings()

	d.asks(cmd, func(e *env, client *api.Client) error {
		if len(*command) > 0 {
			return pauseAround(e, client, *length, *command)
		}
		state, err := requestPause(e, client, *length)
		if err != nil {
			return err
		}
		return e.report(state, func(p *printer) {
			p.line(plain, "Paused until %s, or until gputl resume.", text.When(state.Until))
		})
	})
}

func declareResume(d declarer) {
	cmd := d.command(repair, "resume", "End a pause, so that gputld reads the GPUs again.", "resume")
	d.asks(cmd, func(e *env, client *api.Client) error {
		state, err := requestResume(e, client)
		if err != nil {
			return err
		}
		return e.report(state, func(p *printer) { p.line(plain, "Resumed.") })
	})
}

func requestPause(e *env, client *api.Client, length time.Duration) (api.Pause, error) {
	var state api.Pause
	err := client.Post(e.ctx, "pause", api.PauseRequest{Seconds: length.Seconds()}, &state)
	return state, err
}

func requestResume(e *env, client *api.Client) (api.Pause, error) {
	var state api.Pause
	err := client.Post(e.ctx, "resume", nil, &state)
	return state, err
}

// pauseAround runs a command during a pause, and returns the command's exit status. If gputl itself is killed, the
// pause runs out after its length.
func pauseAround(e *env, client *api.Client, length time.Duration, command []string) error {
	if _, err := time.ParseDuration(command[0]); err == nil {
		return badUsage(errors.New("give the length of the pause with --for, as in: gputl pause --for 10m"))
	}
	list, err := client.GPUs(e.ctx)
	alreadyPaused := err == nil && list.Driver.Paused

	cmd := exec.Command(command[0], command[1:]...)
	if cmd.Err != nil {
		return exit{status: statusCannotRun, err: cmd.Err}
	}
	// Signals are caught from before the pause until after it, so that none can end gputl while gputld is paused.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)

	if alreadyPaused {
		fmt.Fprintln(os.Stderr, "gputld is already paused. That pause is left as it is.")
		return runInForeground(cmd, signals, length/3, func() {})
	}
	if _, err := requestPause(e, client, length); err != nil {
		return err
	}
	extendPause := func() {
		if _, err := requestPause(e, client, length); err != nil {
			complain("could not extend the pause: " + err.Error())
		}
	}
	outcome := runInForeground(cmd, signals, length/3, extendPause)
	if _, err := requestResume(e, client); err != nil {
		return fmt.Errorf("could not resume: %w", err)
	}
	return outcome
}

// runInForeground runs a command on gputl's terminal, passes signals on to it, and calls onTick at each interval.
func runInForeground(cmd *exec.Cmd, signals <-chan os.Signal, interval time.Duration, onTick func()) error {
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return exit{status: statusCannotRun, err: err}
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	ticks := time.Tick(interval)
	for {
		select {
		case received := <-signals:
			// The terminal has already sent an interrupt to the command too.
			if received != os.Interrupt {
				_ = cmd.Process.Signal(received) // This fails if the command has just ended.
			}
		case <-ticks:
			onTick()
		case err := <-done:
			var failed *exec.ExitError
			if errors.As(err, &failed) {
				// ExitCode is -1 for a command that a signal has ended.
				return exit{status: max(failed.ExitCode(), 1)}
			}
			return err
		}
	}
}
