package statedir

import (
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
	"strings"
	"unicode"

	"github.com/gputl/gputl/internal/base/store"
)

// minTokenLength is the length below which a token is too easy to guess.
const minTokenLength = 16

// EnsureToken returns the API's token. It makes a new one if the present one is missing, short or readable by others.
func (d Dir) EnsureToken() (string, error) {
	if isPrivate(d.Token()) {
		token, err := ReadToken(d.Token())
		if err == nil && len(token) >= minTokenLength {
			return token, nil
		}
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return "", err
	}
	token := rand.Text()
	if err := store.Replace(d.Token(), []byte(token+"\n")); err != nil {
		return "", err
	}
	return token, nil
}

// isPrivate reports whether path is a plain file that only its owner can read. Windows has no such modes.
func isPrivate(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	return info.Mode() == 0o600 || runtime.GOOS == "windows"
}

// ReadToken returns the token in a file.
func ReadToken(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(data))
	if strings.ContainsFunc(token, unicode.IsControl) {
		return "", fmt.Errorf("%s is not a token, which is one line of text", path)
	}
	return token, nil
}
