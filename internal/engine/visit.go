package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// A visit is one worker's turn at one target.
type visit struct {
	*Engine
	lease *store.Lease
	log   *slog.Logger
	// free gives the worker up, while the visit goes on under its lease.
	free  func()
	state batch.State
	facts batch.Facts
	// snapshot is from the latest read, which began at readBegan on this machine's clock.
	snapshot  platform.Snapshot
	readBegan time.Time
	// source is nil if the target's platform is no longer set up, and budget if it has none.
	source platform.Platform
	budget platform.Budget
}

// run decides, commits and acts, until the decision is to wait.
func (v *visit) run(ctx context.Context) error {
	target := v.lease.Target
	if err := json.Unmarshal(v.lease.Progress, &v.state); err != nil {
		return fmt.Errorf("reading the target's progress: %w", err)
	}
	v.state.Notes, v.state.Newest, v.facts = target.Notes, target.Newest, batch.Facts{Target: target, Hash: v.store.ETag}
	reservation := &platform.Reservation{}
	if target.Bulk && !target.Undoing {
		reservation.Priority = platform.Bulk
	}
	ctx = platform.WithReservation(ctx, reservation)
	v.source, _, _ = v.platforms.Resolve(target.Ref) // a read meets the error again
	if limiter, ok := v.source.(platform.Limiter); ok {
		v.budget = limiter.Budget(target.Ref)
		defer v.budget.Release(ctx)
	}
	v.facts.Checks, v.facts.Forbids = v.opts.Rules().ChecksFor(target.Ref), v.opts.Rules().Forbids(target)
	for {
		f := &v.facts
		f.Now = v.lease.Now()
		f.Frozen = v.frozen()
		f.Scarce, f.UsualTime = v.scarcity(reservation.Priority)
		f.Contended = v.budget != nil && v.budget.Scarce(platform.Background)
		d := batch.Decide(v.state, f.Scrubbed(), v.opts.Limits)
		switch next := d.Next.(type) {
		case batch.Wait:
			return v.release(ctx, d, next)
		case batch.Write: // this renews the lease, so a write that leaves in time leaves under it
			if err := v.commit(ctx, d, store.Step{Sends: true, WaitingFor: next.WaitingFor}); err != nil {
				return err
			}
		}
		if err := v.act(ctx, d.Next); err != nil {
			return err
		}
	}
}

// frozen returns why the target, or a workload that its changes restart, may not be changed now, or nil.
func (v *visit) frozen() *change.Failure {
	rules := v.opts.Rules()
	frozen := rules.Frozen(v.lease.Target.Ref, v.facts.Now)
	for _, c := range cmp.Or(v.facts.Loaded, &batch.Loaded{}).Changes {
		for _, ref := range c.Readers {
			frozen = cmp.Or(frozen, rules.Frozen(ref, v.facts.Now))
		}
	}
	return frozen
}

// scarcity reports whether reads are to be saved, and how long after a write the first should then wait.
func (v *visit) scarcity(priority platform.Priority) (scarce bool, usualTime time.Duration) {
	if v.budget == nil {
		return false, 0
	}
	scarce, target := v.budget.Scarce(priority), v.lease.Target
	needsList := scarce && v.state.Writing() // a rollout's other visits only join lists that have begun
	lister, lists := v.source.(platform.Lister)
	if lists && (needsList || priority == platform.Bulk) && v.lists.watch(lister.Neighbours(target.Ref), target.Key, needsList) {
		return true, 0 // a look at a list costs nothing, so none is too early
	}
	return scarce, v.pace.usualTime()
}

// act carries out an action, and adds its outcome to the facts. It fails only if the database does.
func (v *visit) act(ctx context.Context, action batch.Action) (err error) {
	switch f := &v.facts; a := action.(type) {
	case batch.Load:
		return v.load(ctx)
	case batch.Open:
		v.open(ctx, a.Need)
	case batch.CheckReaders:
		f.ReaderHealth = answer(v.checkReaders(ctx, a))
	case batch.RestartReaders:
		f.Restarts, err = v.restartReaders(ctx, a)
	case batch.Reserve:
		if f.Reserved = &(batch.Answer[struct{}]{}); v.budget != nil {
			f.Reserved.Err = remote.AsError(v.budget.Reserve(ctx))
		}
	case batch.Read:
		return v.read(ctx, a)
	case batch.ReadBaseline:
		f.Baseline = v.health(ctx, remote.Look{Sure: true})
	case batch.ReadHealth:
		platform.ReservationOf(ctx).CanWait = a.CanWait
		f.Health = v.health(ctx, a.Look)
	case batch.Ask:
		f.Readings = &batch.Answer[map[string]check.Reading]{Value: v.ask(ctx, a)}
		f.Readings.At, err = v.lease.Now(), ctx.Err() // a visit that was cut short has read nothing
	case batch.Gather:
		f.Gathered = &batch.Answer[[]workload.Warning]{Value: v.gather(ctx, a)}
	case batch.Poll:
		f.Polled = &batch.Answer[remote.Progress]{} // which leaves it to a read
		if poller, ok := v.source.(platform.Poller); ok {
			f.Polled = answer(poller.Poll(ctx, a.Address))
			f.Polled.At = v.lease.Now()
		}
	case batch.Clean:
		f.Cleaned[a.Kind] = answer(v.snapshot.(platform.Cleaner).Clean(ctx, a.Cleanup, a.Input))
	case batch.Write:
		notAfter := v.readBegan.Add(min(a.MaxAge, v.opts.Lease))
		if a.MaxAge == 0 {
			notAfter = time.Now().Add(v.opts.Lease * 2 / 3)
		}
		f.Sent = answer(v.snapshot.Write(ctx, a.Desired, notAfter))
	}
	return err
}

func (v *visit) load(ctx context.Context) (err error) {
	loaded := &batch.Loaded{}
	v.facts.Loaded = loaded
	if loaded.Changes, err = v.lease.Changes(ctx, v.state.Yields()); err == nil && v.state.Batch != nil && v.state.MayFold() {
		loaded.Halted, err = v.store.AnyHalted(ctx, v.applying())
	}
	var ids []string
	for _, c := range loaded.Changes {
		ids = append(ids, c.CausedBy...)
	}
	causes, causesErr := v.store.ChangesByID(ctx, ids)
	loaded.Causes = slices.Collect(maps.Values(causes))
	return errors.Join(err, causesErr)
}

// open completes the latest read. An adapter that lists secrets reads the target again after that, so the read counts from now.
func (v *visit) open(ctx context.Context, need remote.Need) {
	reading := v.facts.Read
	if need.Values {
		reading.Began, v.readBegan = v.lease.Now(), time.Now()
	}
	opened, err := platform.Open(ctx, v.snapshot, need)
	if err != nil {
		reading.Snapshot, reading.Err = nil, remote.AsError(err)
		return
	}
	v.snapshot, reading.Snapshot, reading.Opened = opened, opened, true
}

// applying returns the changes whose write has not been read back.
func (v *visit) applying() []*change.Change {
	return slices.DeleteFunc(slices.Clone(v.facts.Loaded.Changes), func(c *change.Change) bool { return c.State != change.Applying })
}

func answer[T any](value T, err error) *batch.Answer[T] {
	return &batch.Answer[T]{Value: value, Err: remote.AsError(err)}
}

// read fetches the target, and keeps what is stored about it up to date.
func (v *visit) read(ctx context.Context, a batch.Read) (err error) {
	known, earlier, f := v.lease.Target, v.facts.Read, &v.facts
	f.BeginRead(v.lease.Now())
	v.readBegan = time.Now()
	if !a.ListedSince.IsZero() && v.readFromList(a) {
		return nil
	}
	if v.snapshot, err = v.platforms.Read(ctx, known.Ref); err != nil {
		if v.snapshot, f.Read.Err = nil, remote.AsError(err); f.Read.Err.Class == remote.Denied && !v.state.Writing() {
			return v.store.MarkMissing(ctx, known.ID) // a mistyped id must not go on competing for a short name
		}
		return nil
	}
	state, owners := v.snapshot.State(), []*owner.Resource{nil}
	if f.Read.Snapshot = v.snapshot; f.Read.Again && earlier.Snapshot != nil && reflect.DeepEqual(earlier.Snapshot.State(), state) {
		f.Read.Input = earlier.Input // the point of reading again is that nothing slow comes after it
		return nil
	}
	if known.Missing || known.Ref != state.Target.Ref {
		err = v.store.MarkPresent(ctx, state.Target)
	}
	if err == nil && !v.state.Writing() {
		err = v.store.Observe(ctx, known, state, f.Read.Began)
	}
	if err == nil && v.state.MayFold() && !state.Busy {
		owners, err = v.store.TerraformOwners(ctx, state)
	}
	f.Read.Input = v.reviewInput(owners[0])
	return err
}

func (v *visit) reviewInput(terraform *owner.Resource) remote.ReviewInput {
	input := v.store.ReviewInput(v.lease.Target, terraform)
	input.DeactivateReplaced = v.opts.Rules().DeactivatesReplaced(v.lease.Target.Ref)
	return input
}

// readFromList answers a read from a list, or says when there will be one. It reports false if there will be none.
func (v *visit) readFromList(a batch.Read) bool {
	lister, ok := v.source.(platform.Lister)
	if !ok {
		return false
	}
	reading, now := v.facts.Read, v.lease.Now()
	found, wait := v.lists.find(lister.Neighbours(v.lease.Target.Ref), v.lease.Target.Key, time.Now().Add(a.ListedSince.Sub(now)), a.CanWait)
	if found.snapshot != nil {
		v.snapshot, reading.Snapshot, reading.Input, reading.Began = found.snapshot, found.snapshot, v.reviewInput(nil), now.Add(-time.Since(found.began))
	}
	reading.Listed, reading.NextList = wait > 0, wait
	return reading.Listed
}

// release commits the decision to wait, which ends the lease.
func (v *visit) release(ctx context.Context, d batch.Decision, wait batch.Wait) error {
	if wait.Spread {
		wait.Length += rand.N(min(wait.Length/4, time.Second))
	}
	v.pace.learn(d)
	err := v.commit(ctx, d, store.Step{Wait: wait.Length, WaitingFor: wait.WaitingFor})
	if err == nil {
		time.AfterFunc(wait.Length, v.Wake)
	}
	if err == nil && d.Closed && v.snapshot != nil {
		return v.lease.Observe(ctx, v.snapshot.State())
	}
	return err
}

func (v *visit) commit(ctx context.Context, d batch.Decision, step store.Step) (err error) {
	if step.Progress, err = json.Marshal(d.State); err != nil {
		return err
	}
	step.Notes, step.Newest, step.Changes, step.Events = d.State.Notes, d.State.Newest, d.Changes, d.Events
	step.Writing, step.Undoing = d.State.Writing(), d.State.Undoing()
	step.Yields = d.State.Batch != nil && d.State.Batch.Result.Seen && d.State.Yields()
	if err = v.lease.Commit(ctx, step); err == nil {
		v.state = d.State
		v.facts.Committed(d)
		v.report(ctx, d)
	}
	return err
}

// report logs and counts what has been committed.
func (v *visit) report(ctx context.Context, d batch.Decision) {
	for _, event := range d.Events {
		level := slog.LevelInfo
		if event.Type == change.EventRollbackIncomplete {
			level = slog.LevelError
			v.metrics.rollbacksIncomplete.Inc()
		} else if event.Type == change.EventWriteCrossed {
			level = slog.LevelError
			v.metrics.writesCrossed.Inc()
		} else if event.Type == change.EventWriteAccepted && !d.State.Undoing() {
			v.metrics.batchSize.Observe(float64(len(v.applying())))
		}
		v.log.Log(ctx, level, event.Type, "changes", event.ChangeIDs, "error", event.Error)
	}
	for _, c := range d.Changes {
		if c.State.Done() {
			v.metrics.finished(c)
			v.log.Info(change.EventFinished, "change", c.ID, "state", c.State, "applied", c.Applied, "error", c.Error)
		}
	}
}
