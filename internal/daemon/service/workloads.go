package service

import (
	"context"
	"os"
	"time"

	"github.com/gputl/gputl/collector/workload"
	"github.com/gputl/gputl/collector/workload/kubelet"
	"github.com/gputl/gputl/internal/base/kernlog"
	"github.com/gputl/gputl/internal/base/statedir"
	"github.com/gputl/gputl/internal/slurm"
)

// The kubelet lists all its pods for each request, and limits their rate.
const kubeletEvery, filesEvery = 5 * time.Second, time.Second

func (f *Flags) workloadOptions() []workload.Option {
	options := []workload.Option{workload.WithProcfs(f.Procfs)}
	add := func(path, usual string, every time.Duration, newSource func(string) workload.Source) {
		switch {
		case path == Auto && f.Source != "sim" && f.SMIReport == "": // This machine's jobs are on no other GPUs.
			options = append(options, workload.WithSource(ifThere{newSource(usual), usual}, every))
		case path != Auto && path != "":
			options = append(options, workload.WithSource(newSource(path), every))
		}
	}
	add(f.KubeletSocket, kubelet.DefaultSocket, kubeletEvery, func(path string) workload.Source { return kubelet.NewSource(path, kubelet.WithLogDir(f.KubeletLogs)) })
	if f.StateDir != "" {
		options = append(options, workload.WithSource(slurm.Records{Dir: statedir.Dir(f.StateDir).SlurmJobs(), BootID: kernlog.BootID(f.Procfs)}, filesEvery))
	}
	add(f.JobDir, workload.DefaultJobDir, filesEvery, workload.NewJobDir)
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
