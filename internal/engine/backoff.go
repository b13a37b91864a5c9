package engine

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/amend/amend/internal/platform"
)

// settleTime is the least wait after a write whose outcome is unknown.
const settleTime = time.Second

// startBlock notes that the platform is in the way. Time in which Amend was not
// trying, because it was paused or down, does not count against the platform.
func (v *visit) startBlock() {
	if v.BlockedSince.IsZero() || v.elapsed(v.NextTry) > time.Minute {
		v.BlockedSince = v.lease.Now()
	}
}

// blocked backs off from a platform that stands in the way of the members'
// write, and fails those that have waited too long or cannot hope for better.
func (v *visit) blocked(ctx context.Context, cause *platform.Error) error {
	v.startBlock()
	failure := v.explain(cause.Code, cause.Detail)
	detail, overdue := failure.Detail, v.elapsed(v.BlockedSince) > v.opts.WriteTimeout
	if cause.Retryable() {
		failure.Detail = fmt.Sprintf("gave up after %s: %s", v.opts.WriteTimeout, failure.Detail)
	}
	if v.Batch != nil {
		failure.Detail += ". A write was sent and may have taken effect; read the target"
	}
	for _, c := range v.members {
		// A change in an open batch shares its fate. A queued one gets its own time.
		if !cause.Retryable() || overdue && (v.Batch != nil || v.elapsed(c.ReadyAt) > v.opts.WriteTimeout) {
			c.Unverified = v.Batch != nil
			v.fail(c, failure)
		}
	}
	if len(v.members) == 0 {
		return v.closeAndRelease(ctx)
	}
	return v.backOff(ctx, cause, detail)
}

// backOff ends the visit with a wait that grows with the time already spent
// blocked, and is spread so that targets do not all return together.
func (v *visit) backOff(ctx context.Context, cause *platform.Error, detail string) error {
	least, most := 250*time.Millisecond, 10*time.Second
	if cause.Code == platform.CodeBusy {
		most = 4 * time.Second
	}
	if cause.Class == platform.Uncertain {
		least = settleTime
	}
	wait := max(min(v.elapsed(v.BlockedSince)/2, most), least, cause.RetryAfter)
	wait += rand.N(min(wait/4, time.Second))
	v.NextTry = v.lease.Now().Add(wait)
	return v.release(ctx, wait, "the platform: "+detail)
}
