package surface

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/cli/allocate"
	"github.com/gputl/gputl/internal/cli/policycheck"
	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/internal/diagnose"
	"github.com/gputl/gputl/internal/fleet"
	"github.com/gputl/gputl/internal/fleet/assess"
	"github.com/gputl/gputl/internal/slurm"
	"github.com/gputl/gputl/policy"
)

// jsonFields lists each value that encoding/json writes for a type, as its path in jq's notation and its JSON type.
// A struct within itself is not listed again.
func jsonFields(path string, t reflect.Type, enclosing ...reflect.Type) (lines []string) {
	switch {
	case slices.Contains(enclosing, t):
		return []string{path + " object"}
	case t == reflect.TypeFor[time.Time](), t.Kind() == reflect.String:
		return []string{path + " string"}
	case t.Kind() == reflect.Bool:
		return []string{path + " boolean"}
	case t.Kind() == reflect.Interface:
		return []string{path + " any"}
	case t.Kind() == reflect.Pointer:
		return jsonFields(path, t.Elem(), enclosing...)
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return jsonFields(path+"[]", t.Elem(), enclosing...)
	case t.Kind() == reflect.Map:
		return jsonFields(path+".*", t.Elem(), enclosing...)
	case t.Kind() != reflect.Struct:
		return []string{path + " number"}
	case strings.HasPrefix(t.Name(), "Optional["):
		return jsonFields(path, t.Field(0).Type, enclosing...)
	}
	enclosing = append(slices.Clone(enclosing), t)
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "":
			lines = append(lines, jsonFields(path, field.Type, enclosing...)...)
		case field.IsExported() && name != "-":
			lines = append(lines, jsonFields(path+"."+cmp.Or(name, field.Name), field.Type, enclosing...)...)
		}
	}
	return lines
}

// The other commands print what a route answers, which TestSchemas holds.
func TestJSONOfCommands(t *testing.T) {
	var lines []string
	for command, output := range map[string]any{
		"allocate ":          allocate.Result{},
		"assess ":            assess.Report{},
		"diagnose ":          diagnose.Result{},
		"fleet ":             fleet.Report{},
		"policy check ":      policycheck.Checked{},
		"policy test .tests": []policy.TestResult{},
		"slurm epilog ":      api.Job{},
		"slurm healthcheck ": slurm.Outcome{},
	} {
		lines = append(lines, jsonFields(command, reflect.TypeOf(output))...)
	}
	Promised(t, "testdata/json.txt", lines)
}
