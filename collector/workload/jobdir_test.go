//go:build linux

package workload_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gputl/gputl/collector/workload"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestJobFileLineEnds(t *testing.T) {
	for _, text := range []string{
		"11\n12\n", "11\r\n12\r\n", "11\r12\r", "11\r\n\r12", "\x00\x00\x00\x0011\n12\x00",
		"\xff\xfe1\x001\x00\r\x001\x002\x00",
	} {
		dir := t.TempDir()
		WriteFile(dir, "0", text)
		var jobs []string
		for _, claim := range Must(workload.NewJobDir(dir).Allocations(t.Context())).Claims {
			jobs = append(jobs, claim.SlurmJob)
		}
		Equal(t, fmt.Sprintf("jobs of %q", text), strings.Join(jobs, ","), "11,12")
	}
}

func TestJobFileLimits(t *testing.T) {
	numbered := func(count int) (text string) {
		for job := range count {
			text += fmt.Sprintln(job)
		}
		return text
	}
	for _, c := range []struct {
		name, text string
		jobs       int
		warning    string
	}{
		{"largest file", strings.Repeat("7\n", 32<<10), 1, ""},
		{"file too large", strings.Repeat("7\n", 32<<10) + "8", 0, "the file is over 64 KiB"},
		{"most jobs", numbered(128) + "0\n", 128, ""},
		{"too many jobs", numbered(129), 128, "only the first 128 jobs are read"},
		{"UTF-16 with no mark", "1\x002\x00", 0, "the file has UTF-16 text with no byte order mark"},
		{"longest id", strings.Repeat("7", 128) + "\n8", 2, ""},
		{"id too long", strings.Repeat("7", 129) + "\n8", 1, "a line of over 128 bytes is skipped"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				path := WriteFile(dir, "0", c.text)
				WriteFile(dir, "1", "99")
				var log strings.Builder
				m := newMachine(t)
				tracker := workload.NewTracker(m,
					workload.WithSource(workload.NewJobDir(dir), time.Hour),
					workload.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
				defer tracker.Close()
				tracker.Refresh(t.Context(), "job_dir") // This is the second read.

				workloads := tracker.Workloads(m.Snapshot())
				Equal(t, "jobs", len(workloads["GPU-0"]), c.jobs)
				Equal(t, "jobs of the other file", len(workloads["GPU-1"]), 1)
				Gather(t, tracker).Want(t, "gpu_workload_source_up source=job_dir", 1)

				WriteFile(dir, "0", "7")
				tracker.Refresh(t.Context(), "job_dir")
				Equal(t, "jobs once it is corrected", len(tracker.Workloads(m.Snapshot())["GPU-0"]), 1)
				const errorsTotal = "gpu_workload_source_errors_total source=job_dir"
				if c.warning == "" {
					Gather(t, tracker).Want(t, errorsTotal, 0)
					Equal(t, "log", log.String(), "")
					return
				}
				Gather(t, tracker).Want(t, errorsTotal, 2)
				Equal(t, "warnings in "+log.String(), strings.Count(log.String(), path+": "+c.warning), 1)
			})
		})
	}
}
