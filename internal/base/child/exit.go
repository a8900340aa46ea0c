package child

import (
	"cmp"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

// maxStderrBytes is enough for the first lines of a crash report, which give the cause.
const maxStderrBytes = 1024

// An exit records how a child has ended. Its other fields may be read once done is closed.
type exit struct {
	done   chan struct{}
	status string
	stderr headWriter
}

func (e *exit) await(cmd *exec.Cmd) {
	_ = cmd.Wait() // The outcome is in ProcessState.
	e.status = cmd.ProcessState.String()
	close(e.done)
}

var (
	// crashLine matches the line in which Go's runtime, or its race detector, says why it ends the process.
	// A library may have printed a harmless warning before that line.
	crashLine   = regexp.MustCompile(`(?m)^(panic:|fatal error:|SIG[A-Z]+:|==\d+==ERROR:).*`)
	outOfMemory = regexp.MustCompile(`out of memory|cannot allocate memory|failed to allocate|address space collisions`)
)

func (e *exit) cause() error {
	stderr := strings.TrimSpace(string(e.stderr.head))
	crash := crashLine.FindString(stderr)
	if outOfMemory.MatchString(crash) {
		return ErrOutOfMemory
	}
	lastLine := stderr[strings.LastIndex(stderr, "\n")+1:]
	if detail := cmp.Or(crash, lastLine); detail != "" {
		return fmt.Errorf("%w (%s): %s", ErrCrashed, e.status, detail)
	}
	return fmt.Errorf("%w (%s)", ErrCrashed, e.status)
}

// A headWriter keeps the start of what is written to it.
type headWriter struct{ head []byte }

func (w *headWriter) Write(data []byte) (int, error) {
	room := maxStderrBytes - len(w.head)
	w.head = append(w.head, data[:min(room, len(data))]...)
	return len(data), nil
}
