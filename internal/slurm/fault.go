package slurm

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

const (
	// ours begins the reason of each of our drains.
	ours = "gputl:"
	// byHand ends the reason of a drain that is not lifted by itself.
	byHand = "; twice in a day, so resume it by hand"
	// maxNamed keeps a reason to a line.
	maxNamed = 3
)

// ourReason matches what faultOf writes, with what Slurm adds at a reboot. Any other reason is someone else's, as is one with a note added.
var ourReason = regexp.MustCompile(`^` + ours + `(,? (GPU \S+|node|driver) \S+ \(\w+\))+(, \d+ more)?(, simulated)?(` + byHand + `)?( : (?i:reboot \w+( out)?|not responding|resumetimeout reached))*$`)

// A fault is why a node should be drained.
type fault struct {
	reason string
	// lost is true if a GPU is gone, which no policy can have made up.
	lost bool
	// ofDriver is true if that is all that is wrong, which matters only on a node that has GPUs.
	ofDriver bool
}

// faultOf returns what is wrong with the node itself or some of its GPUs, or nil.
func faultOf(list api.GPUList, gpus []*api.GPU, driverGrace time.Duration) *fault {
	f := &fault{}
	var parts []string
	add := func(of string, v health.Verdict) {
		if len(v.Findings) > 0 && v.Findings[0].State == health.Unhealthy {
			parts = append(parts, fmt.Sprintf("%s %s (%s)", of, v.Findings[0].Reason, v.Findings[0].Action))
			f.lost = f.lost || slices.ContainsFunc(v.Findings, isLoss)
		}
	}
	for _, g := range gpus {
		add("GPU "+text.Name(g), g.Health)
	}
	add("node", list.Node)
	if len(parts) > maxNamed {
		parts = append(parts[:maxNamed], fmt.Sprint(len(parts)-maxNamed, " more"))
	}
	if why, since := brokenDriver(list); parts == nil && why != "" && time.Since(since) >= driverGrace {
		parts, f.ofDriver = []string{fmt.Sprintf("driver %s (%s)", why, health.CheckDriver)}, true
	}
	if parts == nil {
		return nil
	}
	if f.reason = ours + " " + strings.Join(parts, ", "); list.Driver.Source == "sim" {
		f.reason += ", simulated"
	}
	return f
}

func isLoss(f health.Finding) bool {
	return f.State == health.Unhealthy && slices.Contains([]string{"presence/lost", "presence/missing", "xid/xid_79", "driver_log/gpu_lost"}, f.Check+"/"+f.Reason)
}

// brokenDriver says how and since when no job can have run, or returns "". That gputld may not look says nothing of that.
func brokenDriver(list api.GPUList) (why string, since time.Time) {
	began := func(v health.Verdict, reason string) bool {
		i := slices.IndexFunc(v.Findings, func(f health.Finding) bool { return f.Check == "presence" && f.Reason == reason })
		if i >= 0 && v.Findings[i].Since.After(since) {
			since = v.Findings[i].Since
		}
		return i >= 0
	}
	switch err := list.Driver.Error; {
	case list.Driver.Paused, err != nil && err.Reason == gpu.ReasonNoPermission:
	case err != nil && began(list.Node, "no_driver"):
		why = string(err.Reason)
	case began(list.Node, "no_gpus"):
		why = "no_gpus"
	case len(list.GPUs) > 0 && !slices.ContainsFunc(list.GPUs, func(g api.GPU) bool { return !began(g.Health, "no_answer") }):
		why = "no_answer"
	}
	return why, since
}

// doubtAbout says why a node with no fault is still not to be resumed, or returns "".
func doubtAbout(list api.GPUList) string {
	switch {
	case list.Driver.Paused:
		return "gputld is paused"
	case list.Node.State.Compare(health.Degraded) > 0:
		return "it is " + string(list.Node.State)
	case list.StoreError != "":
		return "gputld cannot store findings, and so may have lost one"
	}
	return ""
}
