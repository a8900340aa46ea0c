package dashboards

import (
	"path/filepath"
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestTheFilesAreCurrent(t *testing.T) {
	files := Must(Files())
	for name, text := range files {
		Golden(t, "../../../dashboards/"+name, text)
	}
	Equal(t, "files in the folder", len(Must(filepath.Glob("../../../dashboards/*.json"))), len(files))
}
