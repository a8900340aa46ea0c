// Package testkit holds what the tests of several packages share.
package testkit

import (
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// Eventually waits for a condition that another thread or process brings
// about. Its limit is only there to end a test that has failed.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Golden compares text with a file, or writes the file if UPDATE_GOLDEN is set.
func Golden(t testing.TB, path, got string) {
	t.Helper()
	if os.Getenv("UPDATE_GOLDEN") != "" {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s is out of date (-file +now); if that is meant, run make docs:\n%s", path, diff)
	}
}

// Must returns v, and panics on an error. It is for a test's own preparations.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Check panics on an error. It is for a test's own preparations.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}
