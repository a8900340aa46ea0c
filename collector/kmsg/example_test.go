package kmsg_test

import (
	"context"
	"fmt"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/kmsg"
)

// This reads a log's events directly. An exporter calls sampler.Watch(kmsg.Follow("/dev/kmsg")) instead.
func ExampleFollow() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	_ = kmsg.Follow("testdata/kern.log").WatchEvents(ctx, func(e gpu.Event) {
		fmt.Println(e.Kind, e.Code, e.PCIBusID)
		stop()
	})
	// Output: xid 79 0000:3b:00.0
}
