package diagnose

import (
	"context"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/kmsg"
	"github.com/gputl/gputl/collector/smi"
	"github.com/gputl/gputl/internal/base/smireport"
)

// machineTimeout allows for nvidia-smi to start eight GPUs that have no persistence, and to give up on one that hangs.
const machineTimeout = 30 * time.Second

// Examine takes one look at this machine, through nvidia-smi and a kernel log, whose path may be empty.
func (c *Case) Examine(ctx context.Context, command, logPath string) {
	s := &source{file: &file{name: "this machine"}, selector: &smireport.Selector{}}
	s.snapshot = readOnce(smi.NewSource(smi.WithCommand(command)), machineTimeout)
	c.sources = append(c.sources, s)
	if logPath == "" {
		return
	}
	l := newLog()
	err := kmsg.Follow(logPath).ReadBacklog(ctx, func(e gpu.Event) {
		if !e.Place.EarlierBoot {
			l.add(e)
		}
	})
	if err != nil {
		c.notes.add("The kernel log could not be read, so Xids were not judged (%v). Try as root.", err)
	}
	s.logs = append(s.logs, l)
}
