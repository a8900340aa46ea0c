package workload_test

import (
	"testing"

	"go.uber.org/goleak"
)

// TestMain fails if a poller or a lookup of processes outlives the Tracker that started it.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}
