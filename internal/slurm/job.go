package slurm

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
)

// jobFrom reads a job from the environment that slurmd gives a prolog or an epilog. No user can set those variables.
func jobFrom(getenv func(string) string) (Job, error) {
	job := Job{
		ID:        cmp.Or(getenv("SLURM_JOB_ID"), getenv("SLURM_JOBID")),
		SLUID:     getenv("SLURM_JOB_SLUID"),
		User:      cmp.Or(getenv("SLURM_JOB_USER"), getenv("SLURM_JOB_UID")),
		Account:   getenv("SLURM_JOB_ACCOUNT"),
		Partition: getenv("SLURM_JOB_PARTITION"),
	}
	if !recordName.MatchString(job.ID + ".json") {
		return job, errors.New("SLURM_JOB_ID is not a job's number; this command is for slurmd to run")
	}
	return job, nil
}

// devices returns the job's GPUs as a workload.Claim names them.
func (h *Hooks) devices(ctx context.Context) []string {
	// Where Slurm knows UUIDs, only CUDA_VISIBLE_DEVICES has them. A share of a GPU may also be in that variable alone.
	list := h.Getenv("CUDA_VISIBLE_DEVICES")
	hasUUIDs := strings.Contains(list, "GPU-") || strings.Contains(list, "MIG-")
	if !hasUUIDs {
		list = cmp.Or(h.Getenv("SLURM_JOB_GPUS"), list)
	}

	var devices []string
	var devicesNumbered numbering
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if item == "" || item == "NoDevFiles" {
			continue
		}
		number, err := strconv.ParseUint(item, 10, 16)
		if err != nil {
			devices = append(devices, item)
			continue
		}
		// gres.conf is read only at the first number, since a job that has only UUIDs does not need it.
		if devicesNumbered == nil {
			devicesNumbered = h.numbering(ctx)
		}
		found := devicesNumbered(int(number))
		if len(found) == 0 {
			// No GPU has this id, so gputld counts it as an unresolved device.
			found = []string{"slurm:" + item}
		}
		devices = append(devices, found...)
	}
	return devices
}
