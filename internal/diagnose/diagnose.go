// Package diagnose gives verdicts from saved reports and logs, or from one look at this machine.
package diagnose

import (
	"errors"
	"slices"
)

// ErrNothing is the error for input with nothing of NVIDIA's in it.
var ErrNothing = errors.New(
	"found no output of nvidia-smi and no log line of the NVIDIA driver, so nothing can be said")

// A Case gathers the evidence about one machine, or about several. The zero Case has none.
type Case struct {
	// ExpectedGPUs is how many GPUs each node should have, or 0.
	ExpectedGPUs int

	files   []*file
	sources []*source
	// problems keep a verdict from being healthy, and notes do not.
	problems []string
	notes    notes
}

// Problem notes that some evidence could not be read.
func (c *Case) Problem(err error) { c.problems = append(c.problems, err.Error()) }

// Conclude gives the verdicts. It can be called once.
func (c *Case) Conclude() (*Result, error) {
	nodes := groupByNode(c.sources)
	if len(nodes) == 0 && len(c.problems) > 0 {
		return nil, errors.New(c.problems[0])
	}
	if len(nodes) == 0 {
		return nil, ErrNothing
	}
	var results []*Result
	for _, n := range nodes {
		result, err := n.conclude(c.ExpectedGPUs)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	result := results[0]
	if len(results) > 1 {
		result = summarise(results)
	}
	for _, problem := range c.problems {
		result.addUnknown("unreadable", problem)
	}
	var fileNotes notes
	for _, f := range c.files {
		fileNotes.add("%s", f.describe(len(c.files) > 1))
	}
	result.Notes = neverNil(slices.Concat(fileNotes.all(), c.notes.all(), result.Notes))
	return result, nil
}
