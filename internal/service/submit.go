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
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// earlyReadTimeout bounds a read that can be done without, such as the first check of If-Match.
const earlyReadTimeout = 3 * time.Second

// DefaultGate is the health gate of a request that says nothing about it.
var DefaultGate = store.Gate{Enabled: true, TimeoutSeconds: 600, Rollback: true}

// A Request asks for one change.
type Request struct {
	// Target is a reference, a target's id or a short name.
	Target     string
	Reason     string
	Operations []workload.Operation
	Gate       store.Gate
	IfMatch    []string
	// Narrow holds the change to IfMatch only now. From then on it expects the old values of what it names, so that it does not collide with others.
	Narrow         bool
	MayBlockOwner  bool
	Labels         map[string]string
	Reapplies      string
	Override       bool
	IdempotencyKey string
	// source is what was sent, where the operations also depend on a live read.
	source   []byte
	Callback *store.Callback
}

var errStale = &Error{Kind: Stale, Code: store.CodeStaleETag, Detail: "the target's variables or probes have changed since this ETag; read it again"}

// Submit commits a change, or returns the one that its idempotency key already made.
func (s *Service) Submit(ctx context.Context, by *access.Caller, req Request) (store.Change, error) {
	sub, err := s.check(ctx, by, req)
	if err != nil {
		return store.Change{}, err
	}
	if req.Narrow { // what it expects is not part of what was asked
		if sub.Source, err = json.Marshal(req, json.Deterministic(true)); err != nil {
			return store.Change{}, err
		}
	}
	return s.accept(ctx, by, sub, req.Narrow)
}

func (s *Service) accept(ctx context.Context, by *access.Caller, sub store.Submission, narrow bool) (store.Change, error) {
	// A repeat may find its own first try in the way, or a freeze that began since.
	if mayBeRefused := len(sub.Request.IfMatch) > 0 || len(s.keeper.Rules().Policies) > 0; mayBeRefused && sub.IdempotencyKey != "" && by.Is(access.Editor, sub.Target.Ref) {
		if c, err := s.store.Replay(ctx, sub); !errors.Is(err, store.ErrNotFound) {
			return c, queueError(err, sub.Target)
		}
	}
	if err := s.authorise(ctx, by, &sub); err != nil {
		return store.Change{}, err
	}
	if s.stale(ctx, &sub, narrow) {
		return store.Change{}, s.Refuse(ctx, by, &sub.Target, errStale)
	}
	c, err := s.store.Accept(ctx, sub)
	if err != nil {
		return c, queueError(err, sub.Target)
	}
	s.wake()
	s.log.InfoContext(ctx, store.EventAccepted, "change", c.ID, "target", c.Target.ID, "actor", c.Actor.ID)
	return c, nil
}

func queueError(err error, t store.Target) error {
	switch {
	case errors.Is(err, store.ErrKeyReused):
		return &Error{Kind: Invalid, Code: "idempotency_key_reused", Detail: "this Idempotency-Key was used for a different request; use a new key"}
	case errors.Is(err, store.ErrQueueFull):
		return &Error{Kind: Overloaded, Code: "queue_full", RetryAfter: 30 * time.Second,
			Detail: fmt.Sprintf("%s already has %d changes waiting; try again when some have finished", t.Name, store.QueueCapacity)}
	}
	return err
}

// stale reports whether the submission's If-Match is known not to hold. If it does hold, it can be narrowed.
func (s *Service) stale(ctx context.Context, sub *store.Submission, narrow bool) bool {
	if len(sub.Request.IfMatch) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, earlyReadTimeout)
	defer cancel()
	live, err := s.platforms.For(sub.Target.Ref).Read(ctx, sub.Target.Ref)
	if err != nil {
		return false
	} else if !s.store.Matches(sub.Request.IfMatch, sub.Target.ID, live.State().Workload) {
		return true
	} else if !narrow {
		return false
	}
	if result, refusal := workload.Apply(live.State().Workload, sub.Request.Operations); refusal == nil {
		sub.Request.IfMatch, sub.Request.Operations = nil, workload.Expecting(sub.Request.Operations, result.Steps)
	}
	return false
}

// check does all that can be done without calling the platform.
func (s *Service) check(ctx context.Context, by *access.Caller, req Request) (store.Submission, error) {
	// What undoes an edit brings back what was live, whatever rule that breaks.
	checked := req.Operations
	if checked[0].Undoes {
		checked = nil
	}
	if refusals := workload.Validate(checked); len(refusals) > 0 {
		return store.Submission{}, refused(refusals...)
	}
	target, err := s.writable(ctx, by, req.Target)
	if err != nil {
		return store.Submission{}, atTargetField(err)
	}
	p := s.platforms.For(target.Ref)
	notices, refusals := p.Check(checked)
	if len(refusals) > 0 {
		return store.Submission{}, refused(refusals...)
	}
	reason, err := s.withoutSecrets(ctx, target, req.Reason, knownTo(by, target.Ref, req.Operations, req.Reapplies == ""))
	return store.Submission{Target: target, IdempotencyKey: req.IdempotencyKey, Callback: req.Callback, Source: req.source, Request: store.Request{
		Actor: by.Actor, Override: req.Override, Labels: req.Labels, Reapplies: req.Reapplies, Reason: reason, Operations: req.Operations,
		Gate: req.Gate, IfMatch: req.IfMatch, MayBlockOwner: req.MayBlockOwner, Notices: notices}}, err
}

// atTargetField makes an error about a target point at the body's field.
func atTargetField(err error) error {
	if e, ok := errors.AsType[*Error](err); ok && (e.Kind == Invalid || e.Kind == NotFound) {
		return InvalidFields(e.Code, FieldError{Pointer: "/target", Detail: e.Detail})
	}
	return err
}

// knownTo returns the operations whose values the caller sent or may reveal. Only
// those can be masked in its text: masking any other would confirm a guess at it.
func knownTo(by *access.Caller, ref string, ops []workload.Operation, sent bool) []workload.Operation {
	return slices.DeleteFunc(slices.Clone(ops), func(op workload.Operation) bool { return (!sent || op.Undoes) && !by.Has(access.Reveal, ref, op.Key) })
}

// withoutSecrets masks the change's own secrets in its reason, as when a
// pipeline quotes its command line.
func (s *Service) withoutSecrets(ctx context.Context, t store.Target, reason string, ops []workload.Operation) (string, error) {
	if reason == "" {
		return "", nil
	}
	var quoted []*workload.Setting
	for _, op := range ops {
		for _, setting := range []*workload.Setting{op.Set, cmp.Or(op.Expect, &workload.Expect{}).Setting} {
			if secret.ScrubNote(reason, secret.Marks{secret.Mark(op.Key.Kind, op.Key.Name)}.Texts(setting)) != reason {
				quoted = append(quoted, setting)
			}
		}
	}
	var secrets []string
	if len(quoted) > 0 { // only then is it worth fetching the target's marks
		stored, err := s.store.Target(ctx, t.ID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return "", err
		}
		marks := stored.Marks.With(ops)
		for _, setting := range quoted {
			secrets = append(secrets, marks.Texts(setting)...)
		}
	}
	return secret.ScrubNote(reason, secrets), nil
}
