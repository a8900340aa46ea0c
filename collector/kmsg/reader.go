package kmsg

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
	"github.com/gputl/gputl/internal/base/wait"
)

// pollEvery is how often a file is looked at. It keeps a verdict within 100 ms of its line.
const pollEvery = 40 * time.Millisecond

type mode struct {
	// follow waits for more at the end of the log.
	follow bool
	// allNew is true for a file that has just replaced the one that was being read.
	allNew bool
}

// A reader reads one log, from its start until it is replaced.
type reader struct {
	*Follower
	emit   func(gpu.Event)
	lines  kernlog.Lines
	parser kernlog.Parser
	// name is as in gpu.LogPlace.
	name string
	// numbered is true for the device, whose records have numbers that outlast an overrun.
	numbered bool
	boot     time.Time
	// backlog is how many bytes were there at the start. It is -1 while that is not yet known.
	backlog int64
	// eventsOfLine counts the events that the present line has given.
	eventsOfLine int
}

func (f *Follower) newReader(emit func(gpu.Event)) *reader {
	r := &reader{Follower: f, emit: emit, boot: kernlog.BootTime(f.procfs)}
	r.parser = kernlog.Parser{Now: time.Now, Emit: r.event}
	return r
}

// read returns nil when the log was rotated, or, unless it follows, at its end.
func (f *Follower) read(ctx context.Context, emit func(gpu.Event), m mode) error {
	// Without O_NONBLOCK, opening a pipe would wait for a writer.
	file, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	r := f.newReader(emit)
	// A device that keeps failing is opened every second, and must not make the verdicts flicker.
	f.inBacklog.Store(!m.allNew && (info.Mode().IsRegular() || f.trouble.Load() == nil))
	defer f.inBacklog.Store(false)
	switch {
	case info.IsDir():
		return fmt.Errorf("%s is a folder", f.path)
	case info.Mode()&os.ModeCharDevice != 0:
		f.setTrouble(nil)
		return r.readDevice(deviceOf(file), m)
	case !m.allNew:
		r.backlog = info.Size()
	}
	f.setTrouble(nil)
	return r.readFile(ctx, file, info, m)
}

// A device reads one record of /dev/kmsg. Unless it waits, it fails with EAGAIN when there is none.
type device func(buffer []byte, wait bool) (int, error)

func (r *reader) readDevice(read device, m mode) error {
	r.name, r.numbered, r.backlog = "kmsg "+kernlog.BootID(r.procfs), true, -1
	buffer := make([]byte, 16<<10) // A read fails unless a whole record fits.
	for {
		n, err := read(buffer, r.backlog >= 0)
		switch {
		case err == nil:
			r.lines.Feed(buffer[:n], r.line)
		case errors.Is(err, syscall.EPIPE): // The next read gives the oldest record that is left.
			r.overruns.Add(1)
		case !errors.Is(err, syscall.EAGAIN):
			return err
		case !m.follow:
			return nil
		default:
			r.backlog = 0
			r.inBacklog.Store(false)
		}
	}
}

func (r *reader) readFile(ctx context.Context, file *os.File, opened os.FileInfo, m mode) error {
	buffer := make([]byte, 64<<10)
	var seen fingerprint
	for replaced := false; ; {
		if seen.size >= r.backlog {
			r.inBacklog.Store(false)
		}
		n, err := file.Read(buffer)
		// It is checked after the read, which is worthless if the file was truncated at any time before.
		if opened.Mode().IsRegular() && !seen.matches(file) {
			r.lines.Flush(r.line)
			return nil
		}
		seen.add(buffer[:n])
		r.lines.Feed(buffer[:n], r.line)
		switch {
		case err == nil:
			continue
		case !errors.Is(err, io.EOF):
			return err
		case replaced, !m.follow:
			r.lines.Flush(r.line)
			return nil
		}
		r.inBacklog.Store(false)
		wait.For(ctx, pollEvery)
		now, err := os.Stat(r.path)
		switch {
		case err != nil: // It was moved away, and may still be written to.
			r.setTrouble(err)
		case !os.SameFile(opened, now):
			// The writer keeps to the old file until it is told, which shows in the new one.
			replaced = now.Size() > 0 || !now.Mode().IsRegular()
		default:
			r.setTrouble(nil)
		}
	}
}

func (r *reader) line(line []byte) {
	if r.name == "" && len(line) > 0 {
		// A file is known by its first line, which unlike its name or inode is not passed on by rotation.
		r.name = fmt.Sprintf("file %.8x", sha256.Sum256(line))
	}
	r.eventsOfLine = 0
	r.parser.Parse(line)
}

func (r *reader) event(e gpu.Event, stamp kernlog.Stamp) {
	if r.trusted {
		e.Origin = gpu.OriginKernel
	}
	e.Place = gpu.LogPlace{Log: r.name, Offset: r.lines.Offset, Backlog: r.backlog < 0 || r.lines.Offset <= r.backlog}
	if r.numbered {
		e.Place.Offset = stamp.Sequence
	}
	e.Place.Part = r.eventsOfLine
	r.eventsOfLine++
	order := cmp.Or(cmp.Compare(e.Place.Offset, r.last.Offset), cmp.Compare(e.Place.Part, r.last.Part))
	if e.Place.Backlog && e.Place.Log == r.last.Log && order <= 0 {
		return
	}
	r.last = e.Place

	// The kernel's clock drifts from the machine's, so a line that has just come is dated by its coming.
	now := time.Now()
	if e.Time.IsZero() && stamp.Uptime >= 0 && !r.boot.IsZero() {
		e.Time = r.boot.Add(stamp.Uptime)
	}
	if !e.Place.Backlog || e.Time.IsZero() || e.Time.After(now) {
		e.Time = now
	}
	// The slack is for a clock that was set after the boot.
	e.Place.EarlierBoot = e.Time.Before(r.boot.Add(-time.Minute))
	r.emit(e)
}
