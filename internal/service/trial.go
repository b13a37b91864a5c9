package service

import (
	"context"
	"fmt"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

const (
	// TrialVariable is what a trial sets. It is left for the caller to remove, with an ordinary change.
	TrialVariable = "AMEND_DOCTOR"
	// wrongETag has the form of a site's, from 2014.
	wrongETag = `"1D0000000000000"`
	// trialTime bounds a trial, which callers wait for in one request. Reads are taken trialGap apart, for trialWatch at least.
	trialTime, trialWatch, trialGap = 45 * time.Second, 3 * time.Second, 250 * time.Millisecond
)

// An Observation sets what Amend assumes of a platform beside what a trial saw. It has no value and no id.
type Observation struct {
	Behaviour, Assumed, Observed string
	// Agrees is nil if the trial could not tell.
	Agrees *bool
}

// Try writes to a scratch target as the queue never would, to see how its platform behaves. The caller confirms it by its name.
func (s *Service) Try(ctx context.Context, by *access.Caller, target, container, confirm string) ([]Observation, error) {
	t, err := s.administered(ctx, by, target)
	if err != nil {
		return nil, err
	} else if confirm != t.Name {
		return nil, InvalidFields("not_confirmed", FieldError{Pointer: "/confirm", Detail: "a trial restarts the app several times; give its name, to say that it is a scratch one"})
	}
	t, live, err := s.read(ctx, t)
	if err != nil {
		return nil, err
	}
	trial := trial{Service: s, live: live, key: workload.Key{Container: container, Kind: workload.KindEnv, Name: TrialVariable}}
	if err := trial.allow(ctx, by, t); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(patient(ctx), trialTime)
	defer cancel()
	return trial.run(ctx)
}

type trial struct {
	*Service
	live platform.Snapshot
	key  workload.Key
}

func (t trial) set(value string) workload.Operation {
	return workload.Operation{Key: t.key, Set: &workload.Setting{Name: t.key.Name, Value: &value}}
}

// allow holds a trial to all that would hold up a change, and logs it.
func (t *trial) allow(ctx context.Context, by *access.Caller, target change.Target) error {
	sub := store.Submission{Target: target, Request: change.Request{Operations: []workload.Operation{t.set("")}, Gate: change.DefaultGate, Reason: "a trial"}}
	result, refusal := workload.Apply(t.live.State().Workload, sub.Request.Operations)
	paused, err := t.store.Paused(ctx)
	if err == nil {
		err = t.authorise(ctx, by, &sub)
	}
	switch _, testable := t.live.(platform.Tester); {
	case err != nil:
		return err
	case refusal != nil:
		return InvalidFields(refusal.Code, FieldError{Pointer: "/container", Detail: refusal.Detail})
	case !testable:
		return &Error{Kind: Conflict, Code: "nothing_assumed", Detail: "only a Container App or a site can be tried; on other platforms, make and undo a change to a scratch target"}
	case sub.Approval.Required > 0 || paused || target.Paused || target.Unfinished > 0 || t.live.State().Busy:
		return &Error{Kind: Conflict, Code: "not_scratch", Detail: "the target needs approvals, is paused or is being changed, so it is not a scratch one"}
	}
	t.key = result.Steps[0].Key
	return t.store.Record(ctx, target.Event(change.EventTried).By(by.Actor, ""))
}

func (t trial) write(ctx context.Context, value, etag string) (remote.Progress, error) {
	result, _ := workload.Apply(t.live.State().Workload, []workload.Operation{t.set(value)}) // allow has tried it
	return t.live.(platform.Tester).WriteIfMatch(ctx, result.Workload, etag)
}

func isBusy(err error) bool { return err != nil && remote.AsError(err).Code == remote.CodeBusy }

func (t trial) run(ctx context.Context) (seen []Observation, _ error) {
	inPlace, hasETag, value := t.live.State().InPlace, t.live.(platform.Tester).HasETag(), fmt.Sprint(time.Now().UnixMilli())
	words := func(yes bool, ifYes, ifNo string) string { return map[bool]string{true: ifYes, false: ifNo}[yes] }
	observe := func(behaviour string, assumed, observed bool, ifYes, ifNo string) {
		seen = append(seen, Observation{behaviour, words(assumed, ifYes, ifNo), words(observed, ifYes, ifNo), new(assumed == observed)})
	}
	observe("A read gives an ETag", inPlace, hasETag, "yes", "no")

	first, err := t.write(ctx, value, wrongETag)
	if observe("A write with a wrong If-Match", false, isBusy(err), "is refused", "is taken"); isBusy(err) {
		first, err = t.write(ctx, value, "")
	}
	if err != nil {
		return nil, fromPlatform(err, nil)
	}
	accepted := time.Now()

	if _, err = t.write(ctx, value, ""); err != nil && !isBusy(err) {
		return nil, fromPlatform(err, nil)
	}
	observe("A write straight after another", !inPlace, isBusy(err), "is refused with 409", "is taken")
	if last := &seen[len(seen)-1]; !inPlace && err == nil && t.isOver(ctx, first) {
		last.Observed, last.Agrees = "the first had ended too soon to tell", nil
	}
	return append(seen, t.lag(ctx, value, accepted)), nil
}

func (t trial) isOver(ctx context.Context, write remote.Progress) bool {
	p, _, _ := t.platforms.Resolve(t.live.State().Target.Ref) // it has been read
	if poller, ok := p.(platform.Poller); ok && write.Operation != "" {
		write, _ = poller.Poll(ctx, write.Operation)
	}
	return write.Done
}

// lag reads until the write has ended and shown for a while, and says how late a read still lacked it.
func (t trial) lag(ctx context.Context, value string, accepted time.Time) Observation {
	o := Observation{Behaviour: "Reads lag a write by", Assumed: "at most " + t.times.ReadLag.String()}
	var lastStale time.Duration
	for reads := 1; ; reads++ {
		began := time.Since(accepted)
		if live, err := t.platforms.Read(ctx, t.live.State().Target.Ref); err == nil && !workload.Equivalent(live.State().Workload.Get(t.key), t.set(value).Set) {
			lastStale = began
		} else if err == nil && !live.State().Busy && began > lastStale+trialWatch {
			o.Observed, o.Agrees = fmt.Sprintf("%s, in %d reads", lastStale.Round(100*time.Millisecond), reads), new(lastStale <= t.times.ReadLag)
			return o
		}
		if !repeat.Sleep(ctx, trialGap) {
			o.Observed = fmt.Sprintf("%s so far; the write had not settled after %s", lastStale.Round(100*time.Millisecond), began.Round(time.Second))
			return o
		}
	}
}
