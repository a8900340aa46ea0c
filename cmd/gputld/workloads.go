package main

import (
	"context"
	"os"
	"time"

	"github.com/gputl/gputl/collector/workload"
	"github.com/gputl/gputl/collector/workload/kubelet"
	"github.com/gputl/gputl/internal/kernlog"
	"github.com/gputl/gputl/internal/slurm"
	"github.com/gputl/gputl/internal/statedir"
)

// The kubelet lists all its pods for each request, and limits their rate.
const kubeletEvery, filesEvery = 5 * time.Second, time.Second

func (f *flags) workloadOptions() []workload.Option {
	options := []workload.Option{workload.WithProcfs(f.procfs)}
	add := func(path, usual string, every time.Duration, newSource func(string) workload.Source) {
		switch {
		case path == auto && f.source != "sim" && f.smiReport == "": // This machine's jobs are on no other GPUs.
			options = append(options, workload.WithSource(ifThere{newSource(usual), usual}, every))
		case path != auto && path != "":
			options = append(options, workload.WithSource(newSource(path), every))
		}
	}
	add(f.kubeletSocket, kubelet.DefaultSocket, kubeletEvery, func(path string) workload.Source { return kubelet.NewSource(path, kubelet.WithLogDir(f.kubeletLogs)) })
	if f.stateDir != "" {
		options = append(options, workload.WithSource(slurm.Records{Dir: statedir.Dir(f.stateDir).SlurmJobs(), BootID: kernlog.BootID(f.procfs)}, filesEvery))
	}
	add(f.jobDir, workload.DefaultJobDir, filesEvery, workload.NewJobDir)
	return options
}

// ifThere is a source whose path need not exist. At boot, it may appear after gputld has started.
type ifThere struct {
	workload.Source
	path string
}

func (s ifThere) Allocations(ctx context.Context) (*workload.Allocations, error) {
	if _, err := os.Stat(s.path); os.IsNotExist(err) {
		return nil, workload.ErrNotInUse
	}
	return s.Source.Allocations(ctx)
}
