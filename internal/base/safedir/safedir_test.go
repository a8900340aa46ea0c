//go:build unix

package safedir

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func anyName(string) bool { return true }

func namesIn(dir string, wanted func(string) bool) []string {
	var names []string
	for _, file := range Must(ReadDir(dir, wanted)) {
		names = append(names, file.Name)
	}
	return names
}

func TestFileHasItsTextAndTime(t *testing.T) {
	dir := t.TempDir()
	changed := time.Unix(1770091506, 0)
	Check(os.Chtimes(WriteFile(dir, "0", "\xff\xfe1\x002\x00"), changed, changed))
	DeepEqual(t, "files", Must(ReadDir(dir, anyName)), []File{{Name: "0", Text: "12", Changed: changed}})
}

func TestOnlyWantedPlainFilesThatOthersCannotWriteAreRead(t *testing.T) {
	dir := t.TempDir()
	good := WriteFile(dir, "good", "1")
	WriteFile(dir, "unwanted", "1")
	WriteFile(dir, "folder/file", "1")
	Check(os.Chmod(WriteFile(dir, "writable by all", "1"), 0o666))
	Check(os.Symlink(good, filepath.Join(dir, "link")))
	Check(syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	DeepEqual(t, "files", namesIn(dir, func(name string) bool { return name != "unwanted" }), []string{"good"})
}

func TestFileOfAnotherUserIsSkipped(t *testing.T) {
	const folderOwner, otherUser = 1001, 1002
	dir := t.TempDir()
	if err := os.Chown(dir, folderOwner, -1); err != nil || os.Geteuid() != 0 {
		t.Skip("only root can give files to other users")
	}
	WriteFile(dir, "of root", "1")
	Check(os.Chown(WriteFile(dir, "of the folder's owner", "1"), folderOwner, -1))
	Check(os.Chown(WriteFile(dir, "of another user", "1"), otherUser, -1))
	DeepEqual(t, "files", namesIn(dir, anyName), []string{"of root", "of the folder's owner"})
}

func TestFileOverTheLimitHasNoText(t *testing.T) {
	dir := t.TempDir()
	WriteFile(dir, "at the limit", strings.Repeat("x", MaxBytes))
	WriteFile(dir, "over the limit", strings.Repeat("x", MaxBytes+1))
	files := Must(ReadDir(dir, anyName))
	DeepEqual(t, "lengths", []int{len(files[0].Text), len(files[1].Text)}, []int{MaxBytes, 0})
	DeepEqual(t, "too large", []bool{files[0].TooLarge, files[1].TooLarge}, []bool{false, true})
}

func TestFileThatVanishesIsSkipped(t *testing.T) {
	dir := t.TempDir()
	WriteFile(dir, "stays", "1")
	vanishing := WriteFile(dir, "vanishes", "1")
	removeAfterListing := func(string) bool { return os.RemoveAll(vanishing) == nil }
	DeepEqual(t, "files", namesIn(dir, removeAfterListing), []string{"stays"})
}

func TestFileThatIsSwappedAfterItsCheckIsNotRead(t *testing.T) {
	path := WriteFile(t.TempDir(), "0", "1")
	checked := Must(os.Lstat(path))
	Check(os.Rename(path, path+".old"))
	Check(syscall.Mkfifo(path, 0o600))
	_, err := readFile(path, checked)
	ErrorIs(t, "error", err, fs.ErrNotExist)
}

func TestErrorsNameTheirCause(t *testing.T) {
	dir := t.TempDir()
	_, err := ReadDir(filepath.Join(dir, "none"), anyName)
	ErrorIs(t, "a missing folder", err, fs.ErrNotExist)

	WriteFile(dir, "0", "1\x002\x00")
	file := Must(ReadDir(dir, anyName))[0]
	ErrorContains(t, "UTF-16 with no mark", file.EncodingErr, "UTF-16")
	Equal(t, "its text", file.Text, "")
}
