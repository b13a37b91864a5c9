package engine

import (
	"context"
	"errors"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store"
)

// checkReaders looks at other targets. One that has gone runs nothing.
func (v *visit) checkReaders(ctx context.Context, a batch.CheckReaders) ([]remote.Health, error) {
	all := make([]remote.Health, len(a.Refs))
	for i, ref := range a.Refs {
		_, target, _ := v.platforms.Resolve(ref) // the read meets any error again
		if stored, _ := v.store.Target(ctx, change.NewTarget(target).ID); stored.Paused && a.Unpaused {
			return nil, &remote.Error{Class: remote.Transient, Code: "reader_paused", Detail: "writing is paused on its reader " + target.Name}
		}
		release := memory.Mark(ctx)
		live, err := v.platforms.Read(ctx, ref)
		if err == nil {
			all[i], err = live.Health(ctx, remote.Look{})
		}
		if release(); err != nil && remote.AsError(err).Code != remote.CodeNotFound {
			return nil, err
		} else if err != nil {
			all[i].Status = remote.Stopped
		}
	}
	return all, nil
}

// restartReaders finds, makes or withdraws the restarts. Their idempotency keys keep any from being made twice.
func (v *visit) restartReaders(ctx context.Context, a batch.RestartReaders) (*batch.Answer[[]change.Change], error) {
	restarts := make([]change.Change, len(a.Refs))
	for i, ref := range a.Refs {
		_, target, err := v.platforms.Resolve(ref)
		if err != nil {
			return answer(restarts, err), nil
		}
		sub := store.Submission{Target: change.NewTarget(target), Request: a.Request}
		sub.IdempotencyKey = a.Round + "/" + sub.Target.ID
		if restarts[i], err = v.restartReader(ctx, sub, a.Withdraw); errors.Is(err, store.ErrQueueFull) {
			return answer(restarts, &remote.Error{Class: remote.Transient, Code: "queue_full", Detail: "the queue of " + target.Name + " is full"}), nil
		} else if err != nil {
			return nil, err
		}
	}
	return answer(restarts, nil), nil
}

func (v *visit) restartReader(ctx context.Context, sub store.Submission, withdraw bool) (c change.Change, _ error) {
	id, err := v.store.ChangeWithKey(ctx, sub.Request.Actor, sub.IdempotencyKey)
	switch {
	case err != nil || id == "" && withdraw:
		return c, err
	case id == "":
		defer v.Wake()
		return v.store.Accept(ctx, sub)
	case !withdraw:
		return v.store.Change(ctx, id)
	}
	defer v.Wake()
	c, err = v.store.DecideChange(ctx, id, change.Decision{Action: change.Cancel, By: change.Actor{ID: change.System.ID, Name: "the rollback of its cause"}})
	if errors.Is(err, change.ErrWrongState) { // it has ended
		err = nil
	}
	return c, err
}
