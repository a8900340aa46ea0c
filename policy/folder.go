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

// A folder is where a policy's text comes from, and keeps all that was read
// of it. That tells when it has changed, and is the stored copy.
type folder struct {
	// Top names the files that are run, in order.
	Top []string `json:"top"`
	// Texts is by a file's name, which is relative and has slashes.
	Texts map[string]string `json:"texts"`

	dir string
	// only, if set, is the one file that was asked for.
	only string
	// isCopy is true if Texts is all that there is.
	isCopy bool
	tests  []string
	// failures is by the name of a file, or "" for the folder itself.
	failures map[string]string
}

func isPolicy(name string) bool {
	return slices.Contains([]string{".gsky", ".star"}, strings.ToLower(filepath.Ext(name)))
}

func isTest(name string) bool {
	return strings.HasSuffix(strings.TrimSuffix(name, filepath.Ext(name)), "_test")
}

func openFolder(path string) *folder {
	f := &folder{dir: path, Texts: map[string]string{}, failures: map[string]string{}}
	if info, err := os.Stat(path); err == nil && !info.IsDir() && isPolicy(path) {
		f.dir, f.only = filepath.Split(path)
	}
	entries, err := os.ReadDir(filepath.Clean(f.dir))
	if err != nil {
		f.failures[""] = fmt.Sprintf("read the policy folder: %v", err)
	}
	for _, entry := range entries {
		// Editors and the kubelet keep their own files under names with a dot in front.
		switch name := entry.Name(); {
		case strings.HasPrefix(name, ".") || !isPolicy(name):
		case isTest(name):
			if f.only == "" || f.only == name || !isTest(f.only) {
				f.tests = append(f.tests, name)
			}
		case f.only == "" || f.only == name || isTest(f.only):
			f.Top = append(f.Top, name)
		}
	}
	return f
}

func (f *folder) err() error {
	if failure := f.failures[""]; failure != "" {
		return errors.New(failure)
	}
	return nil
}

// path is how a file is called in a message.
func (f *folder) path(name string) string { return filepath.Join(f.dir, filepath.FromSlash(name)) }

func (f *folder) read(name string) (string, error) {
	if text, ok := f.Texts[name]; ok {
		return text, nil
	} else if f.isCopy {
		return "", fs.ErrNotExist
	}
	text, err := readText(f.path(name))
	if err != nil {
		f.failures[name] = err.Error()
		return "", err
	}
	f.Texts[name] = text
	return text, nil
}

func readText(path string) (string, error) {
	// To open a pipe would wait for ever.
	if info, err := os.Stat(path); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxFileBytes+1))
	if err == nil && len(data) > maxFileBytes {
		err = fmt.Errorf("%s is over 1 MiB", path)
	}
	return string(data), err
}

// confine fails unless a name that load was given is of a file inside the folder, wherever its links lead.
func (f *folder) confine(name string) error {
	outside := errors.New("it is outside the policy folder")
	if !filepath.IsLocal(name) {
		return outside
	}
	if f.isCopy {
		return nil
	}
	var resolved [2]string
	for i, path := range []string{f.dir, f.path(name)} {
		path, err := filepath.Abs(path)
		if err == nil {
			resolved[i], err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			_, readErr := f.read(name) // So that its coming is seen as a change.
			return cmp.Or(readErr, err)
		}
	}
	if inner, err := filepath.Rel(resolved[0], resolved[1]); err != nil || !filepath.IsLocal(inner) {
		return outside
	}
	return nil
}

func (f *folder) reopen() *folder { return openFolder(filepath.Join(f.dir, f.only)) }

// again reads the same files as f has read, and any new ones at the top.
func (f *folder) again() *folder {
	now := f.reopen()
	for _, name := range slices.Concat(now.Top, slices.Collect(maps.Keys(f.Texts)), slices.Collect(maps.Keys(f.failures))) {
		if name != "" {
			_, _ = now.read(name) // It keeps the failure.
		}
	}
	return now
}

func (f *folder) equal(other *folder) bool {
	return slices.Equal(f.Top, other.Top) && maps.Equal(f.Texts, other.Texts) && maps.Equal(f.failures, other.failures)
}
