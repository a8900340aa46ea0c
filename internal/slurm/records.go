// Package slurm holds gputl's Slurm hooks, and the records of jobs that they keep for gputld.
package slurm

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/workload"
	"github.com/gputl/gputl/internal/base/safedir"
	"github.com/gputl/gputl/internal/base/store"
)

// SourceName is that of the Records as a source of workloads.
const SourceName = "prolog"

const (
	recordVersion = 1
	// expiry is for a site with no health check, which would confirm or remove a record within minutes.
	expiry = 7 * 24 * time.Hour
)

// A Job is what the prolog records.
type Job struct {
	ID        string `json:"id"`
	SLUID     string `json:"sluid,omitempty"`
	User      string `json:"user"`
	Account   string `json:"account"`
	Partition string `json:"partition"`
	// Devices are as in a workload.Claim.
	Devices []string `json:"devices"`
	BootID  string   `json:"boot_id"`
}

// Records is a folder with a file for each job. They are files so that no job is lost while gputld is down.
type Records struct {
	Dir string
	// BootID may be "".
	BootID string
}

var recordName = regexp.MustCompile(`^\d{1,20}\.json$`)

func (r Records) path(id string) string { return filepath.Join(r.Dir, id+".json") }

func (r Records) write(job Job) error {
	job.BootID = r.BootID
	return store.Share(r.path(job.ID), recordVersion, job)
}

func (r Records) remove(id string) error {
	if err := os.Remove(r.path(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

type record struct {
	Job
	confirmed time.Time
	expired   bool
}

// all leaves out what is from a newer version, or is no record.
func (r Records) all() (records []record, err error) {
	files, err := safedir.ReadDir(r.Dir, recordName.MatchString)
	for _, f := range files {
		var stored struct {
			Version int
			Data    Job
		}
		if json.Unmarshal([]byte(f.Text), &stored) == nil && stored.Version == recordVersion && stored.Data.ID == strings.TrimSuffix(f.Name, ".json") {
			job := stored.Data
			rebooted := job.BootID != r.BootID && job.BootID != "" && r.BootID != ""
			records = append(records, record{job, f.Changed, rebooted || time.Since(f.Changed) > expiry})
		}
	}
	return records, err
}

// Name implements workload.Source.
func (Records) Name() string { return SourceName }

// Allocations implements workload.Source.
func (r Records) Allocations(context.Context) (*workload.Allocations, error) {
	records, err := r.all()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, workload.ErrNotInUse
	} else if err != nil {
		return nil, err
	}
	all := &workload.Allocations{Aliases: map[string]gpu.Holder{}}
	for _, job := range records {
		if !job.expired {
			holder := gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: job.ID, User: job.User, Account: job.Account, Partition: job.Partition}
			all.Claims, all.Aliases[job.SLUID] = append(all.Claims, workload.Claim{Holder: holder, Devices: job.Devices}), holder
		}
	}
	return all, nil
}

// settleFor keeps a record that is newer than Slurm's list of jobs may be.
const settleFor = time.Minute

// sweep removes the records whose epilog never ran. If running is not nil, it is asked which jobs are still here.
func (r Records) sweep(running func() (map[string]bool, error)) error {
	records, err := r.all()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var jobs map[string]bool
	for _, job := range records {
		old := time.Since(job.confirmed) > settleFor
		if old && running != nil && jobs == nil {
			if jobs, err = running(); err != nil {
				return err
			}
		}
		switch {
		case old && jobs[job.ID] && job.BootID == r.BootID:
			err = errors.Join(err, os.Chtimes(r.path(job.ID), time.Time{}, time.Now()))
		case job.expired, old && jobs != nil && !jobs[job.ID]:
			err = errors.Join(err, r.remove(job.ID))
		}
	}
	return err
}
