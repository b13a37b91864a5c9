package engine

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

const (
	// maxReadAge is how old a read may be when the write built on it leaves. Where
	// there is no ETag, this and the platform's refusal to run two operations at
	// once are all that protect an outside edit.
	maxReadAge = 2 * time.Second
	// settleTime is the least wait after a write whose outcome is unknown.
	settleTime = time.Second
	// maxPollFailures is how often a poll may go wrong before reading takes its place.
	maxPollFailures = 3

	waitingForOperation = "the platform to finish the write"
)

var errBusy = &platform.Error{Class: platform.Transient, Code: platform.CodeBusy, Detail: "another write is in progress"}

// readSettled reads the target, and fails if a write is in progress on it.
func (v *visit) readSettled(ctx context.Context) *platform.Error {
	failure := v.read(ctx)
	if failure == nil && v.state.Busy {
		return errBusy
	}
	return failure
}

// send commits the intent and then writes, once. With resent, an earlier write
// of the batch may still be on its way.
func (v *visit) send(ctx context.Context, desired workload.Workload, resent bool) error {
	v.Batch.enter(sending, v.lease.Now())
	v.note(store.EventWriteStarted, nil)
	// The commit renews the lease, so a write that leaves in time leaves under it.
	notAfter := v.readAt.Add(min(maxReadAge, v.opts.Lease))
	if _, err := v.commit(ctx, store.Step{Keep: true, WaitingFor: waitingForOperation}); err != nil {
		return err
	}
	progress, err := v.live.Write(ctx, desired, notAfter)
	if err == nil {
		v.note(store.EventWriteAccepted, nil)
		v.metrics.batchSize.Observe(float64(len(v.members)))
		v.BlockedSince, v.Batch.Operation, v.Batch.Confirmed = time.Time{}, progress.Operation, progress.Done
		v.Batch.enter(awaiting, v.lease.Now())
		return v.release(ctx, v.pollDelay(progress.RetryAfter), waitingForOperation)
	}
	failure := platform.AsError(err)
	explained := v.explain(failure.Code, failure.Detail)
	v.note(store.EventWriteFailed, &explained)
	if !failure.Retryable() {
		return v.refused(ctx, failure.Class, explained)
	}
	if failure.Class == platform.Transient && !resent {
		// It certainly took no effect, so the next fold can take in newer changes too.
		members := v.members
		v.closeBatch()
		v.members = members
	}
	return v.blocked(ctx, failure)
}

// refused ends a batch whose write the platform will not take.
func (v *visit) refused(ctx context.Context, class platform.Class, failure store.Failure) error {
	if class == platform.Denied || !v.split() {
		for _, c := range v.writers() {
			v.fail(c, failure)
		}
	}
	v.closeBatch()
	v.BlockedSince = time.Time{}
	return v.release(ctx, 0, "")
}

// blocked backs off from a platform that stands in the way of the members'
// write, and fails those that have waited too long or cannot hope for better.
func (v *visit) blocked(ctx context.Context, cause *platform.Error) error {
	if v.BlockedSince.IsZero() {
		v.BlockedSince = v.lease.Now()
	}
	failure := v.explain(cause.Code, cause.Detail)
	waitingFor, waited := "the platform: "+failure.Detail, v.elapsed(v.BlockedSince)
	if cause.Retryable() {
		failure.Detail = fmt.Sprintf("gave up after %s: %s", v.opts.WriteTimeout, failure.Detail)
	}
	if v.Batch != nil {
		failure.Detail += ". A write was sent and may have taken effect; read the target"
	}
	for _, c := range v.members {
		// A change in an open batch shares its fate. A queued one gets its own time.
		if !cause.Retryable() || waited > v.opts.WriteTimeout && (v.Batch != nil || v.elapsed(c.ReadyAt) > v.opts.WriteTimeout) {
			v.fail(c, failure)
		}
	}
	if len(v.members) == 0 {
		v.Batch, v.BlockedSince = nil, time.Time{}
		return v.release(ctx, 0, "")
	}
	return v.release(ctx, v.backoff(waited, cause), waitingFor)
}

// backoff grows with the time already waited, and is spread so that targets do not return together.
func (v *visit) backoff(waited time.Duration, cause *platform.Error) time.Duration {
	least, most := 250*time.Millisecond, 10*time.Second
	if cause.Code == platform.CodeBusy {
		most = 4 * time.Second
	}
	if cause.Class == platform.Uncertain {
		least = settleTime
	}
	wait := max(min(waited/2, most), least, cause.RetryAfter)
	return wait + rand.N(min(wait/4, time.Second))
}

// recover takes up a write whose outcome is unknown: its worker died, or got no
// clear answer. It goes by the committed intent, since a new fold would find
// nothing to do and so lose the values that were replaced.
func (v *visit) recover(ctx context.Context) error {
	if err := v.loadMembers(ctx); err != nil {
		return err
	}
	if failure := v.readSettled(ctx); failure != nil {
		return v.blocked(ctx, failure)
	}
	tookEffect := func(e workload.Edit) bool { return v.state.Workload.Holds(e) && !workload.Equivalent(e.Old(), e.After) }
	if v.state.Version == v.Batch.Version || !slices.ContainsFunc(v.netEdits(), tookEffect) {
		return v.foldAndSend(ctx)
	}
	v.BlockedSince = time.Time{}
	v.Batch.enter(verifying, v.lease.Now())
	return v.judge(ctx)
}

// netEdits returns what the members do to each key, taken together.
func (v *visit) netEdits() []workload.Edit {
	var edits []workload.Edit
	index := map[workload.Key]int{}
	for _, c := range v.members {
		for _, edit := range c.Edits {
			if i, ok := index[edit.Key]; ok {
				edits[i].After = edit.After
				continue
			}
			index[edit.Key], edits = len(edits), append(edits, edit)
		}
	}
	return edits
}

// await polls the batch's operation once.
func (v *visit) await(ctx context.Context) error {
	b := v.Batch
	progress := platform.Progress{Operation: b.Operation}
	if b.Operation != "" {
		polled, err := v.platform.Poll(ctx, b.Operation)
		switch failure := platform.AsError(err); {
		case err == nil:
			progress, b.PollFailures = polled, 0
		case failure.Code == platform.CodeThrottled:
			return v.release(ctx, v.backoff(0, failure), waitingForOperation)
		default:
			if b.PollFailures++; !failure.Retryable() || b.PollFailures >= maxPollFailures {
				progress.Operation = ""
			}
		}
	}
	b.Operation = progress.Operation
	if !progress.Done && b.Operation != "" && v.elapsed(b.Since) <= v.opts.WriteTimeout {
		return v.release(ctx, v.pollDelay(progress.RetryAfter), waitingForOperation)
	}
	if err := v.loadMembers(ctx); err != nil {
		return err
	}
	// Without an operation to poll, the resource's own state tells when it has ended.
	readFailure := v.readSettled(ctx)
	switch {
	case progress.Failure != "" && v.live == nil && readFailure.Retryable() && v.elapsed(b.Since) <= v.opts.WriteTimeout:
		// The reason cannot be scrubbed without knowing the target's secrets.
		return v.release(ctx, v.backoff(v.elapsed(b.Since), readFailure), waitingForOperation)
	case progress.Failure != "":
		return v.setback(ctx, v.explain("operation_failed", progress.Failure))
	case progress.Done || readFailure == nil || !readFailure.Retryable():
		b.Operation, b.Confirmed = "", b.Confirmed || progress.Done
		b.enter(verifying, v.lease.Now())
		if readFailure != nil {
			return v.unseen(ctx, readFailure)
		}
		return v.judge(ctx)
	case v.elapsed(b.Since) > v.opts.WriteTimeout:
		return v.setback(ctx, store.Failure{Code: "operation_timeout", Detail: fmt.Sprintf("the platform had not finished the write after %s", v.opts.WriteTimeout)})
	}
	return v.release(ctx, max(v.pollDelay(0), readFailure.RetryAfter), waitingForOperation)
}

// pollDelay is a tenth of the time that the phase has taken, so that looking
// adds at most that much. It heeds what the platform asks for, within the same bound.
func (v *visit) pollDelay(asked time.Duration) time.Duration {
	return min(max(v.elapsed(v.Batch.Since)/10, asked, 200*time.Millisecond), 5*time.Second)
}
