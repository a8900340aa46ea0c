package workload

import (
	"regexp"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// An owner is what /proc says of whose a process is.
type owner struct {
	gpu.Holder
	// alias is the id by which a Source may know the holder.
	alias string
	inPod bool
	// inSession is true in a user's own cgroups, where no job runs.
	inSession bool
	// professed is the job or SLUID that a path below a pod names. Slurm may run in a pod, but any pod may make such a path.
	professed string
}

// A process can set its environment and its name, and make any cgroup in a tree
// that is delegated to it. So these match only from the top, where root alone can write.
var (
	slurmV1 = regexp.MustCompile(`^/slurm(?:_[^/]+)?/uid_(\d+)/job_(\d+)(?:/|$)`)
	// From Slurm 26.05 the folder is named by the job's SLUID.
	slurmV2 = regexp.MustCompile(`^(?:/[^/]+\.slice)*/(?:[^/]+_)?slurmstepd\.scope/(?:job_(\d+)|(s[0-9A-Z]{13}))(?:/|$)`)
	// Seen from another pod's cgroup namespace, the levels that the two share are left out.
	pod       = regexp.MustCompile(`^(?:/(?:[^/]+\.slice|kubelet|kubepods|burstable|besteffort))*(?:/system\.slice/[^/]+\.service)?/(?:[^/]*kubepods[^/]*-)?pod[0-9a-f_-]{32,36}\b`)
	container = regexp.MustCompile(`[/:-]([0-9a-f]{64})(?:\.scope)?(?:/|$)`)
)

// ownerOf reads the paths of a process's cgroups. It returns the user id of its job, if that is in one of them.
func ownerOf(paths []string) (o owner, jobUID string) {
	o.Kind = gpu.WorkloadUser
	for _, path := range paths {
		for strings.HasPrefix(path, "/../") {
			path = path[len("/.."):]
		}
		delegated := strings.Contains(path, "/user@") || strings.HasPrefix(path, "/user.slice/") || strings.HasPrefix(path, "/user-")
		if m := slurmV1.FindStringSubmatch(path); m != nil {
			return owner{Holder: gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: m[2]}}, m[1]
		}
		if m := slurmV2.FindStringSubmatch(path); m != nil && !strings.HasPrefix(path, "/user") {
			return owner{Holder: gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: m[1] + m[2]}, alias: m[2]}, ""
		}
		if m := container.FindStringSubmatch(path); m != nil && !o.inPod {
			o = owner{Holder: gpu.Holder{Kind: gpu.WorkloadContainer, Container: m[1][:12]}}
			if !delegated {
				o.alias, o.inPod = m[1], pod.MatchString(path)
			}
			_, below, _ := strings.Cut(path, m[1])
			if job := slurmV2.FindStringSubmatch(strings.TrimPrefix(below, ".scope")); job != nil && o.inPod {
				o.professed = job[1] + job[2]
			}
		}
		o.inSession = o.inSession || delegated
	}
	return o, ""
}
