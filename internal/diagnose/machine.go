package diagnose

import (
	"context"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/kmsg"
	"github.com/gputl/gputl/collector/smi"
)

// machineTimeout allows for nvidia-smi to start eight GPUs that have no persistence, and to give up on one that hangs.
const machineTimeout = 30 * time.Second

// Examine takes one look at this machine, through nvidia-smi and a kernel log, whose path may be empty.
func (c *Case) Examine(ctx context.Context, command, logPath string) {
	_ = c.addSnapshot(readOnce(smi.NewSource(smi.WithCommand(command)), machineTimeout)) // It is the only one.
	if logPath == "" {
		return
	}
	l := newLog()
	err := kmsg.Follow(logPath).ReadBacklog(ctx, func(e gpu.Event) {
		if e.Place.EarlierBoot {
			return
		}
		l.add(e)
	})
	if err != nil {
		c.note("The kernel log could not be read, so Xids were not judged (%v). Try as root.", err)
	}
	c.logs, c.sawDriver, c.dropped = append(c.logs, l), true, l.events.Dropped
}
