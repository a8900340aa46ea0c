package store_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gputl/gputl/internal/base/store"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

const version = 2

type counter struct {
	Count int `json:"count"`
}

func (c *counter) Valid() bool { return c.Count >= 0 }

func count(n int) []byte { return fmt.Appendf(nil, `{"count":%d}`, n) }

func contentOf(path string) string { return string(Must(os.ReadFile(path))) }

// open opens a File, and closes it when the test ends.
func open(t *testing.T, path string) (*store.File, *counter, error) {
	file, document, err := store.Open[counter](path, version)
	t.Cleanup(file.Close)
	return file, document, err
}

// fileWithCount returns an open File that has just saved a count, and its path.
func fileWithCount(t *testing.T, n int) (*store.File, string) {
	path := filepath.Join(t.TempDir(), "state.json")
	file, _, err := open(t, path)
	Check(err)
	Check(file.Save(count(n)))
	return file, path
}

func wantCount(t *testing.T, when, path string, want int) {
	t.Helper()
	DeepEqual(t, "the document "+when, Must(store.Load[counter](path, version)), &counter{Count: want})
}

func TestSavedDocumentIsThereAtTheNextOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "folder", "state.json")
	file, document, err := open(t, path)
	Equal(t, "error of the first Open", err, nil)
	Equal(t, "document at the first Open", document, nil)
	Check(file.Save(count(1)))
	Check(file.Save(count(2)))
	Equal(t, "content", contentOf(path), `{"version":2,"data":{"count":2}}`+"\n")

	file.Close()
	ErrorIs(t, "Save after Close", file.Save(count(3)), fs.ErrClosed)
	_, document, err = open(t, path)
	Equal(t, "error of the second Open", err, nil)
	DeepEqual(t, "document at the second Open", document, &counter{Count: 2})
}

func TestCrashBetweenWriteAndRenameKeepsTheOldDocument(t *testing.T) {
	for _, leftover := range []string{"", `{"version":2,"da`, `{"version":2,"data":{"count":9}}`} {
		crashed, path := fileWithCount(t, 1)
		crashed.Close()
		Check(os.WriteFile(path+".new", []byte(leftover), 0o400))

		file, document, err := open(t, path)
		Equal(t, "error of Open", err, nil)
		DeepEqual(t, "document after the crash", document, &counter{Count: 1})
		Equal(t, "error of Save", file.Save(count(2)), nil)
		wantCount(t, "after the next Save", path, 2)
		DeepEqual(t, "files", Must(filepath.Glob(path+"*")), []string{path, path + ".lock"})
	}
}

func TestFailedSaveKeepsTheOldDocumentAndCanBeRepeated(t *testing.T) {
	file, path := fileWithCount(t, 1)
	WriteFile(path+".new", "obstacle", "")
	ErrorIs(t, "Save", file.Save(count(2)), fs.ErrExist)
	wantCount(t, "after the failure", path, 1)

	Check(os.RemoveAll(path + ".new"))
	Equal(t, "error of the next Save", file.Save(count(3)), nil)
	wantCount(t, "after the next Save", path, 3)
}

func TestFailedRenameLeavesNoTemporaryFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	WriteFile(path, "obstacle", "")
	ErrorContains(t, "Replace", store.Replace(path, []byte("secret")), "rename", path)
	DeepEqual(t, "files", Must(filepath.Glob(path+"*")), []string{path})
}

func TestFileThatCannotBeReadIsNeverReplaced(t *testing.T) {
	for content, want := range map[string]error{
		"":                                    store.ErrCorrupt,
		"\x00\x00\x00\x00":                    store.ErrCorrupt,
		`{"version":2,"data":{"cou`:           store.ErrCorrupt,
		`{"data":{"count":1}}`:                store.ErrCorrupt,
		`{"version":2}`:                       store.ErrCorrupt,
		`{"version":2,"data":null}`:           store.ErrCorrupt,
		`{"version":2,"data":{"count":"1"}}`:  store.ErrCorrupt,
		`{"version":2,"data":{"count":-1}}`:   store.ErrCorrupt,
		`{"version":3,"data":{"count":1}}`:    store.ErrNewer,
		`{"version":3,"data":["a new form"]}`: store.ErrNewer,
	} {
		path := WriteFile(t.TempDir(), "state.json", content)
		file, document, err := open(t, path)
		ErrorIs(t, "Open of "+content, err, want)
		ErrorContains(t, "Open of "+content, err, path)
		Equal(t, "document in "+content, document, nil)

		file.TakeOver()
		ErrorIs(t, "Save over "+content, file.Save(count(1)), want)
		Equal(t, "content", contentOf(path), content)
	}
}

func TestOlderVersionIsReadAndSavedAsThePresentOne(t *testing.T) {
	path := WriteFile(t.TempDir(), "state.json", `{"version":1,"data":{"count":7,"unknown":true}}`)
	file, document, err := open(t, path)
	Equal(t, "error of Open", err, nil)
	DeepEqual(t, "document", document, &counter{Count: 7})
	Check(file.Save(count(8)))
	Contains(t, "content", contentOf(path), `"version":2`)
}

func TestEveryCorruptFileThatIsPutAsideIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		kept := map[string]string{}
		for _, content := range []string{"first damage", "second damage"} {
			path := WriteFile(dir, "state.json", content)
			file, _, err := open(t, path)
			ErrorIs(t, "Open", err, store.ErrCorrupt)
			kept[content] = Must(file.PutAside())
			Equal(t, "error of Save", file.Save(count(1)), nil)
			wantCount(t, "that was begun anew", path, 1)
			file.Close()
			time.Sleep(time.Second)
		}
		for content, path := range kept {
			Equal(t, "content of "+path, contentOf(path), content)
		}
	})
}

func TestHeldLockKeepsASecondWriterOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, path := fileWithCount(t, 1)
		second, document, err := open(t, path)
		ErrorIs(t, "Open", err, store.ErrLocked)
		DeepEqual(t, "the document, which can still be read", document, &counter{Count: 1})
		ErrorIs(t, "Save", second.Save(count(2)), store.ErrLocked)
		_, err = second.PutAside()
		ErrorIs(t, "PutAside", err, store.ErrLocked)

		Check(first.Save(count(3)))
		first.Close()
		ErrorIs(t, "Save of a document that is out of date", second.Save(count(2)), store.ErrLocked)
		wantCount(t, "that the first writer left", path, 3)
	})
}

func TestTakeOverWaitsForTheOtherWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, path := fileWithCount(t, 1)
		second, _, _ := open(t, path)
		second.TakeOver()
		ErrorIs(t, "Save while the lock is held", second.Save(count(2)), store.ErrLocked)
		first.Close()
		Equal(t, "error of Save once the lock is free", second.Save(count(2)), nil)
		wantCount(t, "after the take-over", path, 2)
	})
}

func TestOpenWaitsForAWriterThatIsExiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, path := fileWithCount(t, 1)
		go func() {
			time.Sleep(time.Second)
			Check(first.Save(count(2)))
			first.Close()
		}()
		_, document, err := open(t, path)
		synctest.Wait()
		Equal(t, "error of Open", err, nil)
		DeepEqual(t, "document", document, &counter{Count: 2})
	})
}

func TestLoadWritesNothing(t *testing.T) {
	dir := t.TempDir()
	Equal(t, "document", Must(store.Load[counter](filepath.Join(dir, "folder", "state.json"), version)), nil)
	Equal(t, "entries in the folder", len(Must(os.ReadDir(dir))), 0)
}

func TestReason(t *testing.T) {
	for err, want := range map[error]string{
		store.ErrCorrupt:       "corrupt",
		store.ErrNewer:         "newer_version",
		store.ErrLocked:        "locked",
		syscall.ENOSPC:         "disk_full",
		syscall.EDQUOT:         "disk_full",
		syscall.EACCES:         "no_permission",
		syscall.EROFS:          "no_permission",
		os.ErrDeadlineExceeded: "timeout",
		errors.New("unknown"):  "other",
	} {
		Equal(t, "reason for "+err.Error(), store.Reason(&fs.PathError{Op: "write", Path: "x", Err: err}), want)
	}
}
