package surface

import (
	"slices"
	"strings"
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

// documentedReasons returns "check reason" for each row of the manual's table of findings.
func documentedReasons() (lines []string) {
	check := ""
	isSeparator := func(r rune) bool { return r == '`' || r == ',' || r == ' ' }
	for _, row := range find("docs/health.md", `^(\|(?: `+"`\\w+`"+`)? \|[^|]*\|)[^|]*\|[^|]*\|$`) {
		cells := strings.Split(row, "|")
		if name := strings.Trim(cells[1], "` "); name != "" {
			check = name
		}
		if strings.Contains(cells[2], "`") {
			for _, reason := range strings.FieldsFunc(cells[2], isSeparator) {
				lines = append(lines, check+" "+reason)
			}
		}
	}
	return lines
}

func TestReasons(t *testing.T) {
	reasons := documentedReasons()
	// That table is not generated, so a reason that has left the code could still stand in it.
	var literals []string
	for _, glob := range []string{"health/*.go", "collector/gpu/*.go"} {
		literals = append(literals, find(glob, `"(\w+)"`)...)
	}
	for _, line := range reasons {
		_, reason, _ := strings.Cut(line, " ")
		if !slices.Contains(literals, strings.TrimSuffix(reason, "_N")) {
			t.Errorf("docs/health.md has the reason %q, but the code does not", line)
		}
	}
	for _, reason := range find("docs/evidence.md", "^\\| `(\\w+)` \\| (?:unknown|degraded|unhealthy)") {
		reasons = append(reasons, "driver_log "+reason)
	}
	Promised(t, "testdata/reasons.txt", reasons)
}
