package policy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gputl/gputl/internal/base/textfile"
)

// maxFileBytes is what a whole ConfigMap can hold.
const maxFileBytes = 1 << 20

var errOutsideFolder = errors.New("it is outside the policy folder")

// A folder is where a policy's text comes from. It keeps all that has been read from it, which serves both to notice
// a change and as the stored copy of the policy.
type folder struct {
	// Top names the files that are run, in order.
	Top []string `json:"top"`
	// Texts is by a file's name, which is relative and has slashes.
	Texts map[string]string `json:"texts"`

	dir string
	// only, if set, is the one file that was asked for.
	only string
	// isCopy is true if Texts is all that there is, so that the disk is never read.
	isCopy bool
	tests  []string
	// listFailure says why the folder could not be listed, and readFailures says why files could not be read.
	listFailure  string
	readFailures map[string]string
}

func isPolicyFile(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".gsky" || extension == ".star"
}

func isTestFile(name string) bool {
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	return strings.HasSuffix(stem, "_test")
}

// pathIn returns the path by which a file is opened, and is called in messages.
func pathIn(dir, name string) string { return filepath.Join(dir, filepath.FromSlash(name)) }

// openFolder lists a folder. If path is one policy file, that file runs alone, with all the folder's tests.
// If it is one test file, that test file runs alone, with the folder's whole policy.
func openFolder(path string) *folder {
	f := &folder{dir: path, Texts: map[string]string{}, readFailures: map[string]string{}}
	if info, err := os.Stat(path); err == nil && !info.IsDir() && isPolicyFile(path) {
		f.dir, f.only = filepath.Split(path)
	}
	entries, err := os.ReadDir(filepath.Clean(f.dir))
	if err != nil {
		f.listFailure = fmt.Sprintf("read the policy folder: %v", err)
	}
	for _, entry := range entries {
		name := entry.Name()
		// Editors and the kubelet keep their own files under names with a dot in front.
		if strings.HasPrefix(name, ".") || !isPolicyFile(name) {
			continue
		}
		anotherWasAskedFor := f.only != "" && f.only != name && isTestFile(f.only) == isTestFile(name)
		if anotherWasAskedFor {
			continue
		}
		if isTestFile(name) {
			f.tests = append(f.tests, name)
		} else {
			f.Top = append(f.Top, name)
		}
	}
	return f
}

// readTop reads all the files at the top before any is run, so that a later change to any of them is noticed.
func (f *folder) readTop() error {
	if f.listFailure != "" {
		return errors.New(f.listFailure)
	}
	var failures []error
	for _, name := range f.Top {
		_, err := f.read(name)
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func (f *folder) read(name string) (string, error) {
	if text, isRead := f.Texts[name]; isRead {
		return text, nil
	}
	if f.isCopy {
		return "", fs.ErrNotExist
	}
	text, err := readText(pathIn(f.dir, name))
	if err != nil {
		f.readFailures[name] = err.Error()
		return "", err
	}
	f.Texts[name] = text
	return text, nil
}

func readText(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	// Opening a pipe would wait for ever.
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("%s is over 1 MiB", path)
	}
	return string(data), nil
}

// confine fails unless a name that load was given leads to a file inside the folder, through all its links.
func (f *folder) confine(name string) error {
	if !filepath.IsLocal(name) {
		return errOutsideFolder
	}
	if f.isCopy {
		return nil
	}
	dir, dirErr := realPath(f.dir)
	file, fileErr := realPath(pathIn(f.dir, name))
	if dirErr != nil || fileErr != nil {
		// The failed read is recorded, so that the file's arrival counts as a change.
		_, readErr := f.read(name)
		return cmp.Or(readErr, dirErr, fileErr)
	}
	relative, err := filepath.Rel(dir, file)
	if err != nil || !filepath.IsLocal(relative) {
		return errOutsideFolder
	}
	return nil
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// copyOfTexts returns a folder that has the files read so far, and never reads the disk.
func (f *folder) copyOfTexts() *folder {
	return &folder{Top: f.Top, Texts: maps.Clone(f.Texts), dir: f.dir, isCopy: true}
}

// reopen lists the folder again, and reads nothing.
func (f *folder) reopen() *folder { return openFolder(filepath.Join(f.dir, f.only)) }

// reread returns the folder as it is now. It reads the files that f has tried to read, and any new ones at the top.
func (f *folder) reread() *folder {
	current := f.reopen()
	names := slices.Clone(current.Top)
	names = slices.AppendSeq(names, maps.Keys(f.Texts))
	names = slices.AppendSeq(names, maps.Keys(f.readFailures))
	for _, name := range names {
		_, _ = current.read(name) // The folder keeps the failure.
	}
	return current
}

func (f *folder) hasSameTexts(other *folder) bool {
	return slices.Equal(f.Top, other.Top) && maps.Equal(f.Texts, other.Texts)
}

func (f *folder) equal(other *folder) bool {
	sameFailures := f.listFailure == other.listFailure && maps.Equal(f.readFailures, other.readFailures)
	return sameFailures && f.hasSameTexts(other)
}
