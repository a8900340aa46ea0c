package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/statedir"
	"github.com/gputl/gputl/internal/render/text"
)

// A Poster is gputld's API.
type Poster interface {
	Post(ctx context.Context, route string, body, into any) error
}

// Hooks are what slurmd runs on one node.
type Hooks struct {
	Node       string
	Controller Controller
	Daemon     Poster
	State      statedir.Dir
	BootID     string
	Procfs     string
	Getenv     func(string) string
	// Warn is told of trouble that stops nothing.
	Warn func(error)

	Cap         Cap
	DriverGrace time.Duration
	GPUOrder    string
	DryRun      bool
}

const (
	// slurmd kills a health check after 60 s, and a job waits for its prolog.
	daemonTimeout     = 8 * time.Second
	controllerTimeout = 30 * time.Second
)

func (h *Hooks) records() Records { return Records{h.State.SlurmJobs(), h.BootID} }

func (h *Hooks) post(ctx context.Context, route string, body, into any) error {
	ctx, cancel := context.WithTimeout(ctx, daemonTimeout)
	defer cancel()
	return h.Daemon.Post(ctx, route, body, into)
}

// verdicts has gputld read the records anew, and then the GPUs.
func (h *Hooks) verdicts(ctx context.Context) (list api.GPUList, err error) {
	if err = h.post(ctx, "slurm/refresh", nil, &list); err == nil && list.Node.State == "" {
		err = errors.New("the socket gave no verdict")
	}
	return list, err
}

// Healthcheck drains the node or resumes it. With no verdict it does neither.
func (h *Hooks) Healthcheck(ctx context.Context) (Outcome, error) {
	o, err := h.act(ctx, text.WorstFirst, true)
	if !h.DryRun {
		ctx, cancel := context.WithTimeout(ctx, daemonTimeout)
		defer cancel()
		if err := h.records().sweep(func() (map[string]bool, error) { return h.Controller.Jobs(ctx, h.Node) }); err != nil {
			h.Warn(fmt.Errorf("cannot clear out the records of ended jobs: %w", err))
		}
	}
	return o, err
}

// act drains for a fault of the node or of the GPUs that pick returns. With no fault, it leaves Slurm alone unless it may resume.
func (h *Hooks) act(ctx context.Context, pick func(api.GPUList) []*api.GPU, mayResume bool) (o Outcome, err error) {
	list, err := h.verdicts(ctx)
	if err != nil {
		return o, err
	}
	f := faultOf(list, pick(list), h.DriverGrace)
	if f == nil && !mayResume {
		return h.outcome(None, "Nothing keeps the job from starting."), nil
	}
	limited, cancel := context.WithTimeout(ctx, controllerTimeout)
	defer cancel()
	o, err = h.settle(limited, list, f)
	if f != nil {
		if o.lost = f.lost; err != nil {
			o.Action = Refused
		}
	}
	if !h.DryRun {
		if err := h.post(ctx, "slurm/outcome", api.SlurmOutcome{DrainRefused: o.Action == Refused}, new(api.SlurmOutcome)); err != nil {
			h.Warn(err)
		}
	}
	return o, err
}

func (h *Hooks) settle(ctx context.Context, list api.GPUList, f *fault) (Outcome, error) {
	record, err := h.openDrains(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer record.file.Close()
	self, err := h.self(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if f != nil {
		return h.drain(ctx, self, f, record)
	}
	if claimMark.MatchString(self.Comment) && !h.DryRun { // A hook was killed.
		h.unclaim(ctx, self)
	}
	return h.resume(ctx, self, doubtAbout(list), record)
}

// Prolog records a job, and reports whether it must be kept from starting. Slurm
// drains a node whose prolog fails, so that is only where the node is out
// anyway, or has lost a GPU. An error never keeps a job from starting.
func (h *Hooks) Prolog(ctx context.Context) (o Outcome, refuse bool, err error) {
	job, err := jobFrom(h.Getenv)
	if err == nil {
		job.Devices = h.devices(ctx)
	}
	if err != nil || len(job.Devices) == 0 {
		return h.outcome(None, "The job has no GPU."), false, err
	}
	if err := h.record(job); err != nil {
		h.Warn(fmt.Errorf("cannot record the job: %w", err))
	}
	o, err = h.act(ctx, func(list api.GPUList) []*api.GPU {
		h.warnOfStrangers(job, list)
		return gpusOf(job, list)
	}, false)
	if refuse = o.out || o.lost; refuse && !h.DryRun {
		if err := h.records().remove(job.ID); err != nil {
			h.Warn(err)
		}
	}
	return o, refuse && !h.DryRun, err
}

func (h *Hooks) record(job Job) error {
	if h.DryRun {
		return nil
	}
	// gputld may be another user than slurmd. The state folder around this one is its own.
	r := h.records()
	if err := os.MkdirAll(string(h.State), 0o700); err != nil {
		return err
	}
	if os.Mkdir(r.Dir, 0o755) == nil {
		_ = os.Chmod(r.Dir, 0o755) // The umask may have narrowed it.
	}
	return errors.Join(r.write(job), r.sweep(nil))
}

// gpusOf does not rest on the record, which a full disk may have kept from being written.
func gpusOf(job Job, list api.GPUList) []*api.GPU {
	return slices.DeleteFunc(text.WorstFirst(list), func(g *api.GPU) bool {
		held := slices.ContainsFunc(g.Workloads, func(w gpu.Workload) bool { return w.SlurmJob == job.ID })
		return !held && !slices.ContainsFunc(job.Devices, func(id string) bool { return names(id, g) })
	})
}

func names(id string, g *api.GPU) bool {
	id, _, _ = strings.Cut(id, "/gi") // A MIG slice is as healthy as its GPU.
	return id == g.UUID || g.Status != gpu.StatusMissing && (id == g.Index.String() || id == "nvidia"+g.Minor.String())
}

// warnOfStrangers tells of a job's whole GPUs that gputld does not have, and so cannot vouch for.
func (h *Hooks) warnOfStrangers(job Job, list api.GPUList) {
	for _, id := range job.Devices {
		if len(list.GPUs) > 0 && !strings.HasPrefix(id, "MIG-") && !slices.ContainsFunc(list.GPUs, func(g api.GPU) bool { return names(id, &g) }) {
			h.Warn(fmt.Errorf("the job's GPU %.60q is none that gputld sees, so it was not checked; see gres.conf and --gpu-order", id))
		}
	}
}

// Epilog removes a job's record, and returns what it did with its GPUs. That is nil if it had none.
func (h *Hooks) Epilog(ctx context.Context) (*api.Job, error) {
	job, err := jobFrom(h.Getenv)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(h.records().path(job.ID)); err != nil && h.Getenv("SLURM_JOB_GPUS")+h.Getenv("CUDA_VISIBLE_DEVICES") == "" {
		return nil, nil // It had no GPU.
	}
	var summary api.Job
	err = h.post(ctx, "slurm/summary/"+job.ID, nil, &summary)
	if !h.DryRun {
		if err := h.records().remove(job.ID); err != nil {
			h.Warn(err)
		}
	}
	if err != nil {
		return nil, err
	}
	_, _ = h.verdicts(ctx) // So that the job is gone at once. Else it is within seconds.
	return &summary, nil
}
