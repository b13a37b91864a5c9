// Package repeat paces work that is done again and again.
package repeat

import (
	"context"
	"time"
)

// Every calls do at each interval, the first time after one has passed, until ctx ends.
func Every(ctx context.Context, interval time.Duration, do func()) {
	for ticks := time.Tick(interval); ; do() {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// Sleep waits, and reports false if ctx ends first.
func Sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

// Backoff returns a wait that starts at first and doubles with each earlier failure, up to most.
func Backoff(failures int, first, most time.Duration) time.Duration {
	return min(first<<min(failures, 20), most)
}
