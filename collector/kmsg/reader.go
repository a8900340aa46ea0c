package kmsg

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/kernlog"
	"github.com/gputl/gputl/internal/wait"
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
}

func (f *Follower) newReader(emit func(gpu.Event)) *reader {
	return &reader{Follower: f, emit: emit, parser: kernlog.Parser{Now: time.Now}, boot: kernlog.BootTime(f.procfs)}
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
		}
	}
}

func (r *reader) readFile(ctx context.Context, file *os.File, opened os.FileInfo, m mode) error {
	buffer := make([]byte, 64<<10)
	var size int64
	for replaced := false; ; {
		n, err := file.Read(buffer)
		size += int64(n)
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
		wait.For(ctx, pollEvery)
		now, err := os.Stat(r.path)
		switch {
		case err != nil: // It was moved away, and may still be written to.
			r.setTrouble(err)
		case !os.SameFile(opened, now):
			// The writer keeps to the old file until it is told, which shows in the new one.
			replaced = now.Size() > 0 || !now.Mode().IsRegular()
		case now.Mode().IsRegular() && now.Size() < size:
			return nil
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
	e, stamp, ok := r.parser.Parse(line)
	if !ok {
		return
	}
	e.Place = gpu.LogPlace{Log: r.name, Offset: r.lines.Offset, Backlog: r.backlog < 0 || r.lines.Offset <= r.backlog}
	if r.numbered {
		e.Place.Offset = stamp.Sequence
	}
	if e.Place.Backlog && e.Place.Log == r.last.Log && e.Place.Offset <= r.last.Offset {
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
