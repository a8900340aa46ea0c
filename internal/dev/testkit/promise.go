package testkit

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Promised fails if a line of a file is no longer among those of now, or if one of those is not in the file.
// With UPDATE_GOLDEN it adds the new ones. It never takes one out.
func Promised(t testing.TB, path string, now []string) {
	t.Helper()
	text, _ := os.ReadFile(path)
	all := slices.Clone(now)
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if !slices.Contains(now, line) {
			t.Errorf("a release has promised this, so it must stay as it is: %s", line)
			all = append(all, line)
		}
	}
	slices.Sort(all)
	Golden(t, path, strings.Join(slices.Compact(all), "\n")+"\n")
}
