// Package wait sleeps until a context ends.
package wait

import (
	"context"
	"time"
)

// For waits for d at most, and reports whether ctx still runs.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
