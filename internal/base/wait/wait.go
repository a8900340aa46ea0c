// Package wait has a sleep that a context can cut short.
package wait

import (
	"context"
	"time"
)

// For sleeps for d or until ctx ends, and reports whether ctx is still active.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
