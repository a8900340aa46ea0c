package workload

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/trusted"
)

// DefaultJobDir is where dcgm-exporter's prologs usually write.
const DefaultJobDir = "/var/lib/dcgm-exporter/job-mapping"

// NewJobDir returns a Source for a folder of the kind that dcgm-exporter reads.
// A file is named by a GPU's index, by "index.instance" or by a UUID, and has a
// job id on each line. Files that a job could have written are passed over.
func NewJobDir(path string) Source { return jobDir(path) }

type jobDir string

func (jobDir) Name() string { return "job_dir" }

var jobFileName = regexp.MustCompile(`^(\d+(\.\d+)?|(?i:GPU|MIG)-[[:alnum:]-]+)$`)

// maxJobID keeps a file that is something else from making huge labels.
const maxJobID = 128

func (d jobDir) Allocations(context.Context) (*Allocations, error) {
	files, err := trusted.ReadDir(string(d), jobFileName.MatchString)
	if err != nil {
		return nil, err
	}
	all := &Allocations{}
	for _, f := range files {
		var jobs []string
		for line := range strings.Lines(f.Text) {
			if job := strings.TrimSpace(line); job != "" && len(job) <= maxJobID && len(jobs) < maxWorkloads && !slices.Contains(jobs, job) {
				jobs = append(jobs, job)
				all.Claims = append(all.Claims, Claim{gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: job}, []string{f.Name}})
			}
		}
	}
	return all, nil
}
