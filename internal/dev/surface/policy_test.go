package surface

import (
	"strings"
	"testing"

	"github.com/gputl/gputl/internal/cli/policycheck"
	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/policy"
)

// The folder calls each function with all its parameters, and prints the fields of each value that a policy sees.
func TestNamesThatAPolicySees(t *testing.T) {
	var fields []string
	for _, result := range Must(policy.Load("testdata/policy")).Test(policycheck.Sound) {
		Equal(t, "the error of "+result.Name, result.Error, "")
		for _, line := range result.Printed {
			fields = append(fields, strings.Fields(line)...)
		}
	}
	Promised(t, "testdata/starlark.txt", fields)
}
