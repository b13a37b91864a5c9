package service

import (
	"context"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/rollout"
)

// awaitEnd returns a change or a rollout once it is done, or as it is when the time is up. It cannot
// fail: the work is committed, and the caller must learn its id whatever happens next.
func awaitEnd[T any](ctx context.Context, s *Service, id string, was T, limit time.Duration, load func(context.Context, string) (T, error)) T {
	if limit <= 0 {
		return was
	}
	s.pulse.AwaitEnd(ctx, id, limit)
	now, err := load(ctx, id)
	if err == nil {
		return now
	} else if ctx.Err() == nil {
		s.log.WarnContext(ctx, "a caller who is waiting cannot be told how its work is going", "error", err)
	}
	return was
}

// WaitForRollout returns r once it is done, or as it is when the time is up. Like Await, it cannot fail.
func (s *Service) WaitForRollout(ctx context.Context, by *access.Caller, r rollout.Rollout, limit time.Duration) rollout.Rollout {
	if !r.Done() {
		r = awaitEnd(ctx, s, r.ID, r, limit, s.store.Rollout)
		by.TellRollout(&r)
	}
	return r
}

// Stopping reports whether the server is, so that nothing should go on waiting.
func (s *Service) Stopping() bool {
	select {
	case <-s.pulse.Stopped():
		return true
	default:
		return false
	}
}
