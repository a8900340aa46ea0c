package workload

import (
	"cmp"
	"errors"
	"io/fs"
	"os/user"
	"strconv"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/gputl/gputl/collector/gpu"
)

const maxCachedUserNames = 1024

// An ownerReader reads the owner of a process from /proc. It is not safe for concurrent use.
type ownerReader struct {
	procfs string
	// userNames is a cache that is keyed by user id.
	userNames map[string]string
}

// read returns neither an owner nor an error for a process that has ended.
func (r *ownerReader) read(pid int) (*owner, error) {
	root, err := procfs.NewFS(r.procfs)
	if err != nil {
		return nil, err
	}
	process, err := root.Proc(pid)
	if err != nil {
		return nil, ignoreEndedProcess(err)
	}
	cgroups, err := process.Cgroups()
	if err != nil {
		return nil, ignoreEndedProcess(err)
	}
	paths := make([]string, len(cgroups))
	for i, cgroup := range cgroups {
		paths[i] = cgroup.Path
	}

	found, uid := ownerOf(paths)
	if status, err := process.NewStatus(); err == nil {
		realUID := strconv.FormatUint(status.UIDs[0], 10)
		uid = cmp.Or(uid, realUID)
	}
	switch {
	case uid != "" && !found.inPod:
		found.User = r.userName(uid)
	case found.Kind == gpu.WorkloadUser:
		// The process ended after its cgroups were read, and nothing else says whose it was.
		return nil, nil
	}
	return &found, nil
}

func ignoreEndedProcess(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return nil
	}
	return err
}

// userName returns the id itself if it has no name.
func (r *ownerReader) userName(uid string) string {
	if name, ok := r.userNames[uid]; ok {
		return name
	}
	account, err := user.LookupId(uid)
	if err != nil {
		return uid
	}
	if len(r.userNames) >= maxCachedUserNames {
		clear(r.userNames)
	}
	r.userNames[uid] = account.Username
	return account.Username
}
