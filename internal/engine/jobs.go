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

const rolloutInterval = 150 * time.Millisecond

// runJobs does the periodic work until ctx ends. Any replica may do any of it.
func (e *Engine) runJobs(ctx context.Context, jobs *sync.WaitGroup) {
	every := func(interval time.Duration, what string, do func(context.Context) error) {
		jobs.Go(func() {
			failing := false
			repeat.Every(ctx, interval, func() {
				err := do(ctx)
				if err != nil && !failing && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) { // claiming reports that
					e.log.Error("cannot "+what+"; trying until it is possible", "error", err)
				}
				failing = err != nil
			})
		})
	}
	every(rolloutInterval, "move a rollout on", e.stepRollouts)
	every(time.Second, "expire approvals", e.store.ExpireApprovals)
	every(time.Second, "extend the log", e.store.PositionEvents)
	if retention := e.opts.ValueRetention; retention > 0 {
		every(min(retention, 10*time.Minute), "erase old values", func(ctx context.Context) (err error) {
			for erased := 1; erased > 0 && err == nil; {
				erased, err = e.store.EraseOld(ctx, retention)
			}
			return err
		})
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
