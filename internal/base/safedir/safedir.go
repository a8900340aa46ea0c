// Package safedir reads the files of a folder that no ordinary user can have written.
package safedir

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gputl/gputl/internal/base/textfile"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 64 << 10

// A File is a small text file.
type File struct {
	Name, Text string
	Changed    time.Time
	// TooLarge is true, and Text is empty, for a file of over MaxBytes.
	TooLarge bool
}

// ReadDir reads the plain files with a wanted name. It passes over those that
// anyone can write, that belong to none of root, this process's user and the
// folder's owner, or that vanish meanwhile.
func ReadDir(dir string, wanted func(name string) bool) (files []File, err error) {
	folder, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !wanted(entry.Name()) {
			continue
		}
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() || !isTrusted(info, folder) {
			continue
		}
		file := File{Name: entry.Name(), Changed: info.ModTime()}
		file.Text, err = read(filepath.Join(dir, entry.Name()), info)
		file.TooLarge = errors.Is(err, errTooLarge)
		switch {
		case err == nil, file.TooLarge:
			files = append(files, file)
		case !os.IsNotExist(err):
			return nil, err
		}
	}
	return files, nil
}

var errTooLarge = errors.New("the file is too large")

func read(path string, judged os.FileInfo) (string, error) {
	f, err := os.OpenFile(path, openFlags, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	if opened, err := f.Stat(); err != nil || !os.SameFile(opened, judged) {
		return "", os.ErrNotExist
	}
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), MaxBytes+1))
	if len(data) > MaxBytes {
		return "", errTooLarge
	}
	return string(data), err
}
