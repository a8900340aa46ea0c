package listing_test

import (
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/identity/listing"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestWhatMakesAListingComplete(t *testing.T) {
	for _, c := range []struct {
		uuid       string
		status     gpu.Status
		identified int
		complete   bool
	}{
		{"GPU-b", gpu.StatusUp, 2, true},
		{"GPU-b", gpu.StatusLost, 2, true},
		{"GPU-b", gpu.StatusMissing, 1, true},
		{"GPU-b", gpu.StatusNoDriver, 1, false},
		{"index:1", gpu.StatusHung, 1, false},
		{"index:1", gpu.StatusLost, 1, false},
		{"index:1", gpu.StatusNoPermission, 1, true},
	} {
		got := listing.Of(&gpu.Snapshot{GPUs: []gpu.GPU{
			{Device: gpu.Device{UUID: "GPU-a", Index: gpu.Some(0)}, Status: gpu.StatusUp},
			{Device: gpu.Device{UUID: c.uuid, Index: gpu.Some(1)}, Status: c.status},
		}})
		name := c.uuid + " " + string(c.status)
		Equal(t, name+": identified GPUs", len(got.Identified), c.identified)
		Equal(t, name+": complete", got.Complete, c.complete)
	}
	Equal(t, "complete in a pause", listing.Of(&gpu.Snapshot{Paused: true}).Complete, false)
	Equal(t, "complete with no driver", listing.Of(&gpu.Snapshot{DriverError: &gpu.DriverError{}}).Complete, false)
}
