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

// Sites match the reason of a Slurm drain in scripts, and Slurm keeps it through an upgrade of gputl.
// So no byte of it may change.
const (
	// reasonPrefix begins the reason of each of gputl's drains.
	reasonPrefix = "gputl:"
	// byHand ends the reason of a drain that gputl does not lift by itself.
	byHand = "; twice in a day, so resume it by hand"
	// maxFaultsInReason keeps a reason to one line.
	maxFaultsInReason = 3
)

// ourReason matches the reasons that gputl writes. Any other reason is someone else's, and so is one of gputl's to
// which someone has added a note.
var ourReason = regexp.MustCompile(`^` + reasonPrefix +
	`(,? (GPU \S+|node|driver) \S+ \(\w+\))+` + // Each fault, as in "GPU 3 xid_79 (reboot_node)".
	`(, \d+ more)?` +
	`(, simulated)?` +
	`(` + byHand + `)?` +
	`( : (?i:reboot \w+( out)?|not responding|resumetimeout reached))*$`) // Slurm adds these around a reboot.

// lostGPUFindings are the findings that say that a GPU is gone, as check/reason.
var lostGPUFindings = []string{"presence/lost", "presence/missing", "xid/xid_79", "driver_log/gpu_lost"}

// A fault is why a node should be drained.
type fault struct {
	// reason is the text that Slurm is given.
	reason string
	// gpuLost is true if a GPU is gone. A bad policy cannot cause that, so the cap does not apply.
	gpuLost bool
	// driverOnly is true if the driver is all that is wrong, which matters only on a node that has GPUs.
	driverOnly bool
}

// faultOf returns what is wrong with the node itself or with any of the given GPUs. It returns nil if nothing is.
func faultOf(list api.GPUList, gpus []*api.GPU, driverGrace time.Duration) *fault {
	var found fault
	var parts []string
	addIfUnhealthy := func(subject string, verdict health.Verdict) {
		if len(verdict.Findings) == 0 || verdict.Findings[0].State != health.Unhealthy {
			return
		}
		worst := verdict.Findings[0]
		parts = append(parts, fmt.Sprintf("%s %s (%s)", subject, worst.Reason, worst.Action))
		if slices.ContainsFunc(verdict.Findings, isLostGPU) {
			found.gpuLost = true
		}
	}
	for _, g := range gpus {
		addIfUnhealthy("GPU "+text.Name(g), g.Health)
	}
	addIfUnhealthy("node", list.Node)

	if len(parts) == 0 {
		why, since := driverFailure(list)
		if why == "" || time.Since(since) < driverGrace {
			return nil
		}
		parts = append(parts, fmt.Sprintf("driver %s (%s)", why, health.CheckDriver))
		found.driverOnly = true
	}
	found.reason = drainReason(parts, list.Driver.Source == "sim")
	return &found
}

func drainReason(parts []string, simulated bool) string {
	named := min(len(parts), maxFaultsInReason)
	reason := reasonPrefix + " " + strings.Join(parts[:named], ", ")
	if len(parts) > named {
		reason += fmt.Sprintf(", %d more", len(parts)-named)
	}
	if simulated {
		reason += ", simulated"
	}
	return reason
}

func isLostGPU(finding health.Finding) bool {
	return finding.State == health.Unhealthy && slices.Contains(lostGPUFindings, finding.Check+"/"+finding.Reason)
}

// driverFailure says why and since when the driver has been unable to run any job. The reason is "" if it is able to.
func driverFailure(list api.GPUList) (why string, since time.Time) {
	// If gputld is paused or lacks permission, the driver may well work for jobs.
	driverErr := list.Driver.Error
	lacksPermission := driverErr != nil && driverErr.Reason == gpu.ReasonNoPermission
	if list.Driver.Paused || lacksPermission {
		return "", time.Time{}
	}
	if since, ok := presenceFindingSince(list.Node, "no_driver"); ok && driverErr != nil {
		return string(driverErr.Reason), since
	}
	if since, ok := presenceFindingSince(list.Node, "no_gpus"); ok {
		return "no_gpus", since
	}
	if since, ok := noGPUAnswersSince(list.GPUs); ok {
		return "no_answer", since
	}
	return "", time.Time{}
}

// noGPUAnswersSince returns when the last GPU stopped answering. It reports false if any GPU still answers, or if
// there are no GPUs.
func noGPUAnswersSince(gpus []api.GPU) (time.Time, bool) {
	var latest time.Time
	for i := range gpus {
		since, ok := presenceFindingSince(gpus[i].Health, "no_answer")
		if !ok {
			return time.Time{}, false
		}
		if since.After(latest) {
			latest = since
		}
	}
	return latest, len(gpus) > 0
}

// presenceFindingSince returns when a finding of the presence check began, and whether the verdict has that finding.
func presenceFindingSince(verdict health.Verdict, reason string) (time.Time, bool) {
	for _, finding := range verdict.Findings {
		if finding.Check == "presence" && finding.Reason == reason {
			return finding.Since, true
		}
	}
	return time.Time{}, false
}
