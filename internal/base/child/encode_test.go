package child

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/internal/dev/testkit"
)

func roundTrip[T any](value T) T {
	var decoded T
	testkit.Check(decode(testkit.Must(appendEncoded(nil, &value)), &decoded))
	return decoded
}

func simulatedSnapshot(gpus string) *gpu.Snapshot {
	source := testkit.Must(sim.NewSource(sim.WithGPUs(testkit.Must(sim.ParseGPUs(gpus))...)))
	sampler := gpu.NewSampler(source)
	defer func() { testkit.Check(sampler.Close()) }()
	return sampler.Snapshot()
}

func TestASnapshotArrivesUnchanged(t *testing.T) {
	snapshot := simulatedSnapshot("H100+busy:2,A100+mig,T4")
	testkit.DeepEqual(t, "snapshot", roundTrip(snapshot), snapshot)
}

func TestWhatJSONAndGobWouldLose(t *testing.T) {
	type lists struct {
		absent, empty       []string
		absentMap, emptyMap map[string]int
		times               map[int]time.Time
		processes           gpu.Optional[[]gpu.Process]
		notUTF8             string
	}
	want := lists{
		absent:    nil,
		absentMap: nil,
		empty:     []string{},
		emptyMap:  map[string]int{},
		times:     map[int]time.Time{-1: time.Unix(5, 6), 0: {}},
		processes: gpu.Some([]gpu.Process(nil)),
		notUTF8:   "\xff",
	}
	testkit.DeepEqual(t, "lists", roundTrip(want), want)
	testkit.Equal(t, "NaN", roundTrip(gpu.Some(math.NaN())).String(), "NaN")
	testkit.Equal(t, "infinity", roundTrip(math.Inf(-1)), math.Inf(-1))
	testkit.ErrorContains(t, "error", roundTrip(errors.New("its text")), "its text")
	testkit.Equal(t, "no error", roundTrip[error](nil), nil)
}

func TestAFunctionCannotBeSent(t *testing.T) {
	_, err := appendEncoded(nil, &struct{ f func() }{})
	testkit.ErrorContains(t, "error", err, "cannot hold a func()")
}

func TestAMessageThatIsCutShortOrTooLongIsRefused(t *testing.T) {
	encoded := testkit.Must(appendEncoded(nil, simulatedSnapshot("T4")))
	for length := range encoded {
		testkit.ErrorIs(t, "a part", decode(encoded[:length], new(gpu.Snapshot)), errBadMessage)
	}
	testkit.ErrorIs(t, "a byte more", decode(append(encoded, 0), new(gpu.Snapshot)), errBadMessage)
}

func BenchmarkSnapshotOf8GPUs(b *testing.B) {
	snapshot := simulatedSnapshot("H100+busy:8")
	b.ReportAllocs()
	for b.Loop() {
		roundTrip(snapshot)
	}
}
