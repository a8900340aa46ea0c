// Package safedir reads the files of a folder that no ordinary user can have written.
package safedir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gputl/gputl/internal/base/textfile"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 64 << 10

// A File is a small text file.
type File struct {
	Name    string
	Text    string
	Changed time.Time
	// TooLarge is true, and Text is empty, for a file of over MaxBytes.
	TooLarge bool
	// EncodingErr is set, and Text is empty, for a file whose text cannot be decoded.
	EncodingErr error
}

// ReadDir reads the plain files in dir that have a wanted name. It skips a file if anyone can write it, if it
// vanishes meanwhile, or if its owner is not root, this process's user or the folder's owner.
func ReadDir(dir string, wanted func(name string) bool) ([]File, error) {
	folder, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, entry := range entries {
		if !wanted(entry.Name()) {
			continue
		}
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() || !isTrusted(info, folder) {
			continue
		}
		file, err := readFile(filepath.Join(dir, entry.Name()), info)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// readFile reads the file that was checked. If another has taken its place since, the error is fs.ErrNotExist.
func readFile(path string, checked os.FileInfo) (File, error) {
	f, err := os.OpenFile(path, openFlags, 0)
	if err != nil {
		return File{}, err
	}
	defer func() { _ = f.Close() }()
	opened, err := f.Stat()
	if err != nil || !os.SameFile(opened, checked) {
		return File{}, fs.ErrNotExist
	}

	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), MaxBytes+1))
	if err != nil {
		return File{}, err
	}
	file := File{Name: checked.Name(), Changed: checked.ModTime()}
	if len(text) > MaxBytes {
		file.TooLarge = true
		return file, nil
	}
	file.EncodingErr = textfile.CheckEncoding(text)
	if file.EncodingErr == nil {
		file.Text = string(text)
	}
	return file, nil
}
