package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/store"
)

// runJobs does the rest of the work, when the pulse shows that there is some, until ctx ends. Any replica may do any of it.
func (e *Engine) runJobs(ctx context.Context, jobs *sync.WaitGroup) {
	when := func(due func(store.Pulse) bool, gap time.Duration, what string, do func(context.Context) error) {
		jobs.Go(func() {
			failing := false
			for p := range e.opts.Pulse.Pulses(ctx) {
				if !due(p) {
					continue
				}
				err := do(ctx)
				if err != nil && !failing && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) { // claiming reports that
					e.log.Error("cannot "+what+"; trying until it is possible", "error", err)
				}
				failing = err != nil
				repeat.Sleep(ctx, gap)
			}
		})
	}
	when(func(p store.Pulse) bool { return p.TargetsDue }, 200*time.Millisecond, "wake the workers", func(context.Context) error { e.Wake(); return nil })
	when(rolloutsMayMove(), 150*time.Millisecond, "move a rollout on", e.stepRollouts)
	when(func(p store.Pulse) bool { return p.ApprovalsExpired }, time.Second, "expire approvals", e.store.ExpireApprovals)
	when(func(p store.Pulse) bool { return p.Unpositioned }, 200*time.Millisecond, "extend the log", e.store.PositionEvents)
	when(func(store.Pulse) bool { return true }, 10*time.Minute, "delete old drafts", e.store.DeleteOldDrafts)
	expire := func(what string, retention time.Duration, erase func(context.Context, time.Duration) (int, error)) {
		when(func(store.Pulse) bool { return retention > 0 }, min(retention, 10*time.Minute), "erase old "+what, func(ctx context.Context) (err error) {
			for erased := 1; erased > 0 && err == nil; {
				erased, err = erase(ctx, retention)
			}
			return err
		})
	}
	expire("values", e.opts.ValueRetention, e.store.EraseOld)
	expire("secrets", e.opts.SecretRetention, e.store.EraseOldSecrets)
}

// rolloutsMayMove returns a test for whether a step is worth taking. Nearly all that moves a rollout is
// an event, though another replica's step may have crossed it. The rest can wait for a moment.
func rolloutsMayMove() func(store.Pulse) bool {
	const afterEvent, atLeastEvery = 400 * time.Millisecond, time.Second
	var latestEvent int64
	var eventAt, steppedAt time.Time
	return func(p store.Pulse) bool {
		if p.LatestEvent != latestEvent {
			latestEvent, eventAt = p.LatestEvent, time.Now()
		}
		due := p.RolloutsOpen && (time.Since(eventAt) < afterEvent || time.Since(steppedAt) > atLeastEvery)
		if due {
			steppedAt = time.Now()
		}
		return due
	}
}

func (e *Engine) stepRollouts(ctx context.Context) error {
	started, finished, err := e.store.StepRollouts(ctx)
	if started {
		e.Wake()
	}
	for _, r := range finished {
		if r.State == change.Succeeded || r.State == change.Failed { // a caller's cancel or rejection can end one without a step
			e.metrics.rollouts.WithLabelValues(string(r.State)).Inc()
		}
		e.log.Info(change.EventRolloutFinished, "rollout", r.ID, "state", r.State, "error", r.Error)
	}
	return err
}
