package policycheck

import (
	"fmt"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/policy"
)

// Checked is the outcome of Check.
type Checked struct {
	policy.Contents
	Errors []string `json:"errors"`
	// Warnings are of the rules that fail on some made-up GPU.
	Warnings []string `json:"warnings"`
}

// Check compiles a policy folder, looks for misspelt fields, and tries each rule.
func Check(dir string) Checked {
	c := Checked{Errors: []string{}, Warnings: []string{}}
	var trial string
	var failed []string
	p, err := policy.Load(dir, policy.WithFailureFunc(func(rule string, err error) {
		if !slices.Contains(failed, rule) {
			failed, c.Warnings = append(failed, rule), append(c.Warnings, fmt.Sprintf("%v (rule %s, on %s)", err, rule, trial))
		}
	}))
	if err != nil {
		c.Errors = append(c.Errors, err.Error())
		return c
	}
	if c.Contents = p.Contents(); len(c.Files) == 0 {
		c.Errors = append(c.Errors, dir+" has no .gsky or .star file")
	}
	for _, mistake := range p.Mistakes() {
		c.Errors = append(c.Errors, mistake.Error())
	}
	if len(c.Errors) > 0 {
		return c
	}

	bare := Sound("H100")
	bare.Readings = gpu.Readings{Memory: bare.Readings.Memory}
	for _, t := range []struct {
		about string
		gpu   gpu.GPU
	}{{"an H100", Sound("H100")}, {"a GeForce card", Sound("RTX 5070 Ti")}, {"a GPU that tells only its memory, as some virtual ones do", bare}} {
		for _, pool := range append([]string{""}, c.Pools...) {
			trial, t.gpu.Registration = t.about, &gpu.Registration{Pool: pool}
			if report, err := judge(p, &gpu.Snapshot{Time: time.Now(), GPUs: []gpu.GPU{t.gpu}}); err == nil && len(failed) < maxWarnings {
				p.Decide(report)
			}
		}
	}
	return c
}

// maxWarnings keeps a policy full of endless loops from taking long to check.
const maxWarnings = 20
