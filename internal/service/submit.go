package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// earlyReadTimeout bounds a read that can be done without, such as the first check of If-Match.
const earlyReadTimeout = 3 * time.Second

// A Request asks for one change. Its JSON goes into the digests of idempotency keys,
// so those names stay as they are, and a new field must be omitzero.
type Request struct {
	// Target is a reference, a target's id or a short name.
	Target string `json:"Target"`
	Reason string `json:"Reason"`
	// Operations, if there are none, come from the history: see Expand.
	Operations []workload.Operation `json:"Operations"`
	Gate       change.Gate          `json:"Gate"`
	IfMatch    []string             `json:"IfMatch"`
	// Narrow is always false. It is in the digests of released keys.
	Narrow        bool              `json:"Narrow"`
	MayBlockOwner bool              `json:"MayBlockOwner"`
	Labels        map[string]string `json:"Labels"`
	// Reapplies is the id of a change to make again.
	Reapplies      string          `json:"Reapplies"`
	Override       bool            `json:"Override"`
	IdempotencyKey string          `json:"IdempotencyKey"`
	Callback       *store.Callback `json:"Callback"`
	// Reverts is the id of a change to undo. Force restores its old values even where they have been changed again since.
	Reverts string `json:"Reverts,omitzero"`
	Force   bool   `json:"Force,omitzero"`
	Urgent  bool   `json:"Urgent,omitzero"`
	// RestoreTo is a time whose variables and probes to bring back.
	RestoreTo *time.Time `json:"RestoreTo,omitzero"`
	// Promotes makes the target like another.
	Promotes      *Promotion `json:"Promotes,omitzero"`
	change.Timing `json:",embed"`
	// Digest, if given, is that of the plan which the change must be, both now and at its turn.
	Digest string `json:"-"`
	// source is what was sent, where the operations also depend on a live read.
	source []byte
	// Notices are about where the operations came from.
	Notices []workload.Warning `json:"-"`
}

// maxLead is how far ahead something can be scheduled.
const maxLead = 366 * 24 * time.Hour

func (s *Service) checkTiming(t change.Timing) error {
	if time.Until(t.NotBefore) > maxLead {
		return InvalidFields("invalid_request", FieldError{Pointer: "/notBefore", Detail: "it is more than a year away"})
	} else if (change.Request{Timing: t}).Overdue(time.Now(), s.times.ScheduleGrace) != nil {
		return InvalidFields("invalid_request", FieldError{Pointer: "/notBefore", Detail: "that time has passed; leave it out to go ahead now"})
	}
	return nil
}

var errStale = &Error{Kind: Stale, Code: change.CodeStaleETag, Detail: "the target's variables or probes have changed since this ETag; read it again"}

// Submit commits a change, or returns the one that its idempotency key already made.
func (s *Service) Submit(ctx context.Context, by *access.Caller, req Request) (change.Change, error) {
	if req.RestoreTo != nil {
		req.source = []byte(req.RestoreTo.UTC().String())
	} else if req.Promotes != nil {
		req.source, _ = json.Marshal(req, json.Deterministic(true)) // storing it meets any error again
	}
	if req.RestoreTo != nil || req.Promotes != nil { // a repeat is looked for first, since its own first try leaves nothing to do
		t, err := s.Target(ctx, by, req.Target)
		if err != nil {
			return change.Change{}, err
		}
		asked := store.Submission{Target: t, IdempotencyKey: req.IdempotencyKey, Source: req.source, Request: change.Request{Actor: by.Actor, Reason: secret.ScrubNote(req.Reason, nil)}}
		if id, _ := s.store.Earlier(ctx, s.store.ChangeRepeat(asked)); id != "" { // any error is met again below
			return s.Get(ctx, by, id)
		}
	}
	sub, err := s.check(ctx, by, req)
	if err != nil {
		return change.Change{}, err
	}
	// A repeat may find its own first try in the way, or a freeze that began since.
	mayBeRefused := len(req.IfMatch) > 0 || req.Digest != "" || len(s.keeper.Rules().Policies) > 0 || !req.NotBefore.IsZero()
	by = by.As(sub.Request.Actor)
	c, err := once(ctx, s, func() store.Repeat { return s.store.ChangeRepeat(sub) }, mayBeRefused && by.Is(access.Editor, sub.Target.Ref), s.store.Change,
		func() (change.Change, error) { return s.accept(ctx, by, sub, req.Digest) })
	by.Tell(&c)
	return c, queueError(err, sub.Target)
}

func (s *Service) accept(ctx context.Context, by *access.Caller, sub store.Submission, digest string) (change.Change, error) {
	if err := s.checkTiming(sub.Request.Timing); err != nil {
		return change.Change{}, err
	} else if err := s.authorise(ctx, by, &sub); err != nil {
		return change.Change{}, err
	}
	if s.stale(ctx, sub) {
		return change.Change{}, s.Refuse(ctx, by, &sub.Target, errStale)
	} else if err := s.holdToPlan(ctx, &sub, digest); err != nil {
		return change.Change{}, err
	}
	c, err := s.store.Accept(ctx, sub)
	if err == nil {
		s.wake()
		s.log.InfoContext(ctx, change.EventAccepted, "change", c.ID, "target", c.Target.ID, "actor", c.Actor.ID)
	}
	return c, err
}

// once makes a change or a rollout, unless its idempotency key has made one already. It looks for
// that when the database has refused the new one, and also first if the request might be refused before then.
func once[T any](ctx context.Context, s *Service, repeat func() store.Repeat, lookFirst bool,
	load func(context.Context, string) (T, error), accept func() (T, error)) (made T, err error) {
	var id string
	if lookFirst {
		id, err = s.store.Earlier(ctx, repeat())
	}
	if id == "" && err == nil {
		if made, err = accept(); store.IsKeyTaken(err) || errors.Is(err, store.ErrQueueFull) {
			var lookErr error
			id, lookErr = s.store.Earlier(ctx, repeat())
			err = cmp.Or(lookErr, err)
		}
	}
	if id != "" {
		return load(ctx, id)
	}
	return made, err
}

func queueError(err error, t change.Target) error {
	switch {
	case errors.Is(err, store.ErrKeyReused):
		return &Error{Kind: Invalid, Code: "idempotency_key_reused", Detail: "this Idempotency-Key was used for a different request; use a new key"}
	case errors.Is(err, store.ErrQueueFull):
		return &Error{Kind: Overloaded, Code: "queue_full", RetryAfter: 30 * time.Second,
			Detail: fmt.Sprintf("%s already has %d changes waiting; try again when some have finished", t.Name, store.QueueCapacity)}
	}
	return err
}

// stale reports whether the submission's If-Match is known not to hold.
func (s *Service) stale(ctx context.Context, sub store.Submission) bool {
	if len(sub.Request.IfMatch) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, earlyReadTimeout)
	defer cancel()
	live, err := s.platforms.Read(ctx, sub.Target.Ref)
	if stored, _ := s.store.Target(ctx, sub.Target.ID); err != nil || stored.Newest.Outdates(live.State(), time.Now()) { // it is checked again at its turn
		return false
	}
	return !slices.Contains(sub.Request.IfMatch, s.store.ETag(sub.Target.ID, live.State().Workload))
}

// check does all that can be done without calling the platform, which only a restore and a promotion need.
func (s *Service) check(ctx context.Context, by *access.Caller, req Request) (store.Submission, error) {
	req, err := s.Expand(ctx, by, req)
	if err != nil {
		return store.Submission{}, err
	}
	// What undoes an edit brings back what was live, whatever rule that breaks.
	undoes := req.Operations[0].Undoes
	if refusals := workload.Validate(req.Operations); len(refusals) > 0 && !undoes {
		return store.Submission{}, refused(refusals...)
	}
	target, err := s.writable(ctx, by, req.Target)
	if err != nil {
		return store.Submission{}, atField("/target", err)
	}
	var notices []workload.Warning
	if !undoes {
		if req.Operations, notices, err = s.fit(target, req.Operations); err != nil {
			return store.Submission{}, err
		}
	}
	sub := store.Submission{Target: target, IdempotencyKey: s.storedKey(req.IdempotencyKey, req.Operations), Callback: req.Callback, Source: req.source, Request: change.Request{
		Actor: by.Actor, Override: req.Override, Urgent: req.Urgent, Labels: req.Labels, Reapplies: req.Reapplies, Reverts: req.Reverts, Reason: req.Reason, Operations: req.Operations,
		Gate: req.Gate, IfMatch: req.IfMatch, MayBlockOwner: req.MayBlockOwner, Notices: slices.Concat(req.Notices, notices), Timing: req.Timing}}
	known := knownTo(by, target.Ref, req.Operations, req.Reapplies == "")
	if earlier := cmp.Or(req.Reverts, req.Reapplies); earlier != "" {
		c, err := s.store.Change(ctx, earlier)
		if err != nil {
			return sub, err
		}
		known = append(known, knownTo(by, target.Ref, c.Operations, by.Actor.ID == c.Actor.ID && c.Reapplies == "")...)
	}
	secrets, err := s.secretsIn(ctx, target, known, notesOf(sub.Request)...)
	if by.HasAnywhere(access.Reveal) {
		secrets = append(secrets, replacedTexts(req.Operations)...)
	}
	scrubNotes(&sub.Request, secrets)
	return sub, err
}

// fit returns operations as a target takes them, with its platform's warnings.
func (s *Service) fit(t change.Target, ops []workload.Operation) (_ []workload.Operation, notices []workload.Warning, _ error) {
	d := s.Describe(t)
	ops = d.Adapt(t.Kind, ops)
	refusals := workload.Validate(ops)
	if refusals == nil {
		notices, refusals = d.Judge(t.Kind, ops)
	}
	if len(refusals) > 0 {
		return nil, nil, refused(refusals...)
	}
	return ops, notices, nil
}

// atField makes an error about a target point at the body's field.
func atField(pointer string, err error) error {
	if e, ok := errors.AsType[*Error](err); ok && (e.Kind == Invalid || e.Kind == NotFound) {
		return InvalidFields(e.Code, FieldError{Pointer: pointer, Detail: e.Detail})
	}
	return err
}
