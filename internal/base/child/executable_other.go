//go:build !linux

package child

import (
	"fmt"
	"os"
	"sync"
)

// originalExecutable describes the program's file as it was at the first call.
var originalExecutable = sync.OnceValues(func() (os.FileInfo, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.Stat(path)
})

func rememberExecutable() {
	_, _ = originalExecutable() // The function executable reports the error.
}

// executable returns the program's file, unless an upgrade has replaced it. Messages carry no names or types, so
// another version could misread them.
func executable() (string, error) {
	original, err := originalExecutable()
	if err != nil {
		return "", err
	}
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	current, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if current.Size() != original.Size() || !current.ModTime().Equal(original.ModTime()) {
		return "", fmt.Errorf("%s has been replaced since it started; restart it", path)
	}
	return path, nil
}

func nameProcess(string) {}
