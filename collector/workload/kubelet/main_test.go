package kubelet_test

import (
	"testing"

	"go.uber.org/goleak"
)

// TestMain fails if a connection to the kubelet is left open, since each one has goroutines.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}
