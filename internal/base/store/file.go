// Package store keeps small documents on disk so that neither a crash nor a
// bad disk destroys one.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// These are why a File refuses to be written at all.
var (
	ErrCorrupt = errors.New("it is corrupt; move it away and restart to begin anew")
	ErrNewer   = errors.New("it was written by a newer version")
	ErrLocked  = errors.New("another process is using it")
)

// Reason names an error of this package, for a label.
func Reason(err error) string {
	switch {
	case errors.Is(err, ErrCorrupt):
		return "corrupt"
	case errors.Is(err, ErrNewer):
		return "newer_version"
	case errors.Is(err, ErrLocked):
		return "locked"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return "disk_full"
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return "no_permission"
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "timeout"
	}
	return "other"
}

// A File is one JSON document with a format version. It is not safe for concurrent use.
type File struct {
	path    string
	version int
	lock    *os.File
	// refusal is set if the file holds what could not be read, and so must never be replaced.
	refusal error
}

type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// lockWait lets a process that is exiting finish its last write.
const lockWait = 2 * time.Second

// Open returns a File and what it holds, which is nil if there is none yet or
// it cannot be read. The File is usable even with an error, though Save may refuse.
func Open[T any](path string, version int) (*File, *T, error) {
	f := &File{path: path, version: version}
	lockErr := f.acquire()
	for deadline := time.Now().Add(lockWait); errors.Is(lockErr, ErrLocked) && time.Now().Before(deadline); lockErr = f.acquire() {
		time.Sleep(lockWait / 40)
	}
	data, err := Load[T](path, version)
	if err == nil && errors.Is(lockErr, ErrLocked) {
		err = lockErr
	}
	if err != nil {
		f.refusal = fmt.Errorf("cannot use %s: %w", path, err)
		return f, data, f.refusal
	}
	return f, data, lockErr
}

// Load returns what a file holds, or nil if there is none. It takes no lock, and writes nothing.
func Load[T any](path string, version int) (*T, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var head envelope[json.RawMessage]
	var data *T
	switch err := json.Unmarshal(text, &head); {
	case err == nil && head.Version > version:
		return nil, ErrNewer
	case err != nil || head.Version < 1 || json.Unmarshal(head.Data, &data) != nil || data == nil:
		return nil, ErrCorrupt
	}
	if v, ok := any(data).(interface{ Valid() bool }); ok && !v.Valid() {
		return nil, ErrCorrupt
	}
	return data, nil
}

// TakeOver lets Save replace a file that another process was using at Open, once that has let go of it.
// What the other wrote since Open is then lost.
func (f *File) TakeOver() {
	if errors.Is(f.refusal, ErrLocked) {
		f.refusal = nil
	}
}

// PutAside renames a corrupt file, so that Save can begin a new one, and returns its new path.
// Earlier ones are kept too.
func (f *File) PutAside() (string, error) {
	if err := f.acquire(); err != nil {
		return "", err
	}
	aside := f.path + ".corrupt-" + time.Now().UTC().Format("20060102T150405.000Z")
	if err := os.Rename(f.path, aside); err != nil {
		return "", err
	}
	f.refusal = nil
	return aside, nil
}

func (f *File) acquire() (err error) {
	if f.lock != nil {
		return nil
	}
	if err = os.MkdirAll(filepath.Dir(f.path), 0o700); err == nil {
		f.lock, err = lock(f.path + ".lock")
	}
	return err
}

// Save replaces the document with data, which is JSON. When it returns nil the document is on the disk.
func (f *File) Save(data json.RawMessage) error {
	if f.refusal != nil {
		return f.refusal
	}
	if err := f.acquire(); err != nil {
		return err
	}
	return Replace(f.path, wrap(f.version, data))
}

func wrap(version int, data []byte) []byte {
	return fmt.Appendf(nil, `{"version":%d,"data":%s}`+"\n", version, data)
}

// Share writes a document that has one writer, and that another user may have to read. Its folder must exist.
func Share(path string, version int, document any) error {
	data, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return replace(path, wrap(version, data), 0o644)
}

// Close lets another process use the file.
func (f *File) Close() {
	if f.lock != nil {
		_ = f.lock.Close() // Nothing was written to it.
	}
	f.lock, f.refusal = nil, fs.ErrClosed
}

// Replace writes a file that only its owner can read, so that it holds either the old content or all of the new.
func Replace(path string, content []byte) error { return replace(path, content, 0o600) }

func replace(path string, content []byte, mode fs.FileMode) error {
	// A fixed name, so that crashes leave one such file at most.
	temporary := path + ".new"
	_ = os.Remove(temporary) // If it stays, the next line fails.
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_ = file.Chmod(mode) // The umask may have narrowed it. Not every system can do this.
	if _, err = file.Write(content); err == nil {
		err = file.Sync()
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary) // The first error is the one to report.
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // Not every system can sync a folder.
		_ = dir.Close()
	}
	return nil
}
