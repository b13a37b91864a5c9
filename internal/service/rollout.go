package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// A RolloutRequest asks for one change on many targets, or for an earlier rollout to be undone.
type RolloutRequest struct {
	// Request has no target. In a revert it has no operations either.
	Request
	Targets  []string
	Selector *rollout.Selector
	// Reverts is a rollout's id, and Force is as for one change.
	Reverts string
	Force   bool
	// Waves and MaxFailures are nil for the default.
	Waves       []rollout.Size
	MaxFailures *rollout.Size
}

// A RolloutPlan is what a rollout would do.
type RolloutPlan struct {
	Waves     []int
	Approvals int
	Targets   []TargetPlan
}

// A draft is a rollout that has been checked and authorised.
type draft struct {
	fleet
	store.RolloutRequest
	approval store.Approval
	places   []store.RolloutTarget
	waves    []int
	// undone has, in a revert, the changes to undo.
	undone map[string]*store.Change
}

func (d *draft) operations(place store.RolloutTarget) []workload.Operation {
	if c := d.undone[place.Reverts]; c != nil {
		return c.Inverse(d.Force)
	}
	return d.Change.Operations
}

// SubmitRollout commits a rollout, or returns the one that its idempotency key already made.
func (s *Service) SubmitRollout(ctx context.Context, by *access.Caller, req RolloutRequest) (store.Rollout, error) {
	asked, err := json.Marshal(req, json.Deterministic(true))
	if err != nil {
		return store.Rollout{}, err
	}
	// A repeat is looked for first, since its own first try may have changed what a selector finds.
	repeat := store.Repeat{ActorID: by.Actor.ID, IdempotencyKey: req.IdempotencyKey, Asked: asked}
	if r, err := s.store.ReplayRollout(ctx, repeat); !errors.Is(err, store.ErrNotFound) {
		return r, queueError(err, store.Target{})
	}
	d, err := s.draft(ctx, by, req)
	if err != nil {
		return store.Rollout{}, err
	}
	r, err := s.store.AcceptRollout(ctx, d.RolloutRequest, d.approval, d.places, d.waves, repeat)
	if err == nil {
		s.log.InfoContext(ctx, store.EventRolloutAccepted, "rollout", r.ID, "targets", len(d.places), "actor", by.Actor.ID)
	}
	return r, queueError(err, store.Target{})
}

// PlanRollout shows what SubmitRollout would do.
func (s *Service) PlanRollout(ctx context.Context, by *access.Caller, req RolloutRequest) (RolloutPlan, error) {
	d, err := s.draft(ctx, by, req)
	if err != nil {
		return RolloutPlan{}, err
	}
	plans, err := s.foresee(ctx, d.fleet, d.places, d.operations)
	for i := range plans {
		plans[i].Warnings = slices.Concat(d.Change.Notices, plans[i].Warnings)
	}
	return RolloutPlan{Waves: d.waves, Approvals: d.approval.Required, Targets: plans}, err
}

// PlanRemainder shows what a rollout would now do to the targets that it has not reached.
func (s *Service) PlanRemainder(ctx context.Context, by *access.Caller, id string) (plan RolloutPlan, err error) {
	r, err := s.Rollout(ctx, by, id)
	if err != nil {
		return plan, err
	} else if r.Done() {
		return plan, &Error{Kind: Conflict, Code: "rollout_done", Detail: fmt.Sprintf("the rollout has ended %s, and will do nothing more", r.State)}
	}
	d := draft{RolloutRequest: r.RolloutRequest}
	if d.places, err = s.store.RolloutTargets(ctx, id, store.RolloutTargetQuery{States: []string{string(store.Pending)}}); err == nil {
		d.undone, err = s.changesOf(ctx, d.places, func(p store.RolloutTarget) string { return p.Reverts })
	}
	if err != nil {
		return plan, err
	}
	for _, wave := range r.Waves {
		plan.Waves = append(plan.Waves, wave.Size)
	}
	plan.Approvals = r.Approval.Required
	// What is expected would test a guess for whoever may only look.
	plan.Targets, err = s.foresee(ctx, fleet{}, d.places, func(p store.RolloutTarget) []workload.Operation { return workload.Unconditional(d.operations(p)) })
	return plan, err
}

func (s *Service) draft(ctx context.Context, by *access.Caller, req RolloutRequest) (_ *draft, err error) {
	if !by.IsAnywhere(access.Editor) {
		return nil, s.forbid(ctx, by, nil, "%s is not an editor of any target", by.Actor.Name)
	}
	d := &draft{RolloutRequest: store.RolloutRequest{Selector: req.Selector, RevertsRollout: req.Reverts, Force: req.Force, Change: store.Request{
		Actor: by.Actor, Operations: req.Operations, Gate: req.Gate, Labels: req.Labels, Override: req.Override, MayBlockOwner: req.MayBlockOwner}}}
	// A revert hurries, and one conflict should not leave the rest as they are.
	waves, maxFailures := []rollout.Size{{Percent: 100}}, rollout.Size{Percent: 100}
	if req.Reverts != "" {
		err = s.draftRevert(ctx, by, d)
	} else {
		waves, maxFailures, err = rollout.DefaultWaves, rollout.Size{}, s.draftChange(ctx, by, req, d)
	}
	if err != nil {
		return nil, err
	}
	if req.Waves != nil {
		waves = req.Waves
	}
	if req.MaxFailures != nil {
		maxFailures = *req.MaxFailures
	}
	d.waves, d.MaxFailures = rollout.Split(len(d.places), waves), maxFailures.AtMost(len(d.places))
	next := d.places
	for i, size := range d.waves {
		for j := range size {
			next[j].Wave = i + 1
		}
		next = next[size:]
	}
	return d, s.authoriseEach(ctx, by, d, req.Reason)
}

func (s *Service) draftChange(ctx context.Context, by *access.Caller, req RolloutRequest, d *draft) (err error) {
	if refusals := workload.Validate(req.Operations); len(refusals) > 0 {
		return refused(refusals...)
	}
	if d.fleet, err = s.gather(ctx, by, req); err != nil {
		return err
	}
	checked := map[string]bool{}
	for _, t := range d.targets {
		if d.places = append(d.places, store.RolloutTarget{Target: t}); checked[t.Platform] {
			continue
		}
		checked[t.Platform] = true
		notices, refusals := s.platforms.For(t.Ref).Check(req.Operations)
		if len(refusals) > 0 {
			return refused(refusals...)
		}
		d.Change.Notices = append(d.Change.Notices, notices...)
	}
	return nil
}

func (s *Service) draftRevert(ctx context.Context, by *access.Caller, d *draft) error {
	r, err := s.Rollout(ctx, by, d.RevertsRollout)
	if err != nil {
		return err
	} else if !r.Done() {
		return &Error{Kind: Conflict, Code: "rollout_not_done", Detail: fmt.Sprintf("the rollout is still %s; cancel it, and revert it when it has ended", r.State)}
	}
	for _, op := range r.Names() {
		d.Undone = append(d.Undone, op.Key)
	}
	places, err := s.store.RolloutTargets(ctx, r.ID, store.RolloutTargetQuery{})
	if err == nil {
		d.undone, err = s.changesOf(ctx, places, func(p store.RolloutTarget) string { return p.ChangeID })
	}
	if err != nil {
		return err
	}
	for _, place := range places {
		if c := d.undone[place.ChangeID]; c != nil && c.Revertible() {
			if err := needsErased(c.Inverse(d.Force)); err != nil {
				return err
			}
			d.places = append(d.places, store.RolloutTarget{Target: place.Target, Reverts: c.ID})
		}
	}
	if len(d.places) == 0 {
		return &Error{Kind: Conflict, Code: "nothing_to_revert", Detail: "the rollout left no edit in place"}
	}
	return nil
}

func (s *Service) changesOf(ctx context.Context, places []store.RolloutTarget, id func(store.RolloutTarget) string) (map[string]*store.Change, error) {
	changes := map[string]*store.Change{}
	for chunk := range slices.Chunk(places, 200) {
		var ids []string
		for _, place := range chunk {
			ids = append(ids, id(place))
		}
		found, err := s.store.ChangesByID(ctx, ids)
		if err != nil {
			return nil, err
		}
		maps.Copy(changes, found)
	}
	return changes, nil
}

// authoriseEach holds every target's change to the grants and policies. The rollout needs as many approvals as any of them.
func (s *Service) authoriseEach(ctx context.Context, by *access.Caller, d *draft, reason string) error {
	// A rollout's targets differ in what they mask, so its reason keeps no value that any of them could.
	var states []platform.State
	for _, place := range d.places {
		states = append(states, platform.State{Target: place.Target.Target})
	}
	known, err := s.store.Recollect(ctx, states)
	if err != nil {
		return err
	}
	var marks secret.Marks
	for _, stored := range known {
		marks = append(marks, stored.Marks...)
	}
	marks = slices.Compact(slices.Sorted(slices.Values(marks)))
	secrets := marks.With(d.Change.Operations).Among(workload.Workload{}, d.Change.Operations, nil)
	for _, c := range d.undone {
		known := slices.Concat(knownTo(by, c.Target.Ref, c.Operations, by.Actor.ID == c.Actor.ID), knownTo(by, c.Target.Ref, c.Inverse(true), false))
		secrets = append(secrets, marks.Among(workload.Workload{}, known, nil)...)
	}
	d.Change.Reason = secret.ScrubNote(reason, slices.Compact(slices.Sorted(slices.Values(secrets))))

	for i, place := range d.places {
		sub := store.Submission{Target: place.Target, Request: d.Change}
		sub.Request.Operations = d.operations(place)
		if err := s.authorise(ctx, by, &sub); err != nil {
			if e, ok := errors.AsType[*Error](err); ok && by.Is(access.Viewer, place.Target.Ref) {
				e.Detail = place.Target.Name + ": " + e.Detail
			} else if ok {
				e.Detail = fmt.Sprintf("target %d: %s", i+1, e.Detail)
			}
			return err
		}
		if a := sub.Approval; a.Required > 0 && (d.approval.Required == 0 || a.ExpiresAt.Before(d.approval.ExpiresAt)) {
			d.approval.ExpiresAt = a.ExpiresAt
		}
		d.approval.Required = max(d.approval.Required, sub.Approval.Required)
		d.places[i].Lane = s.platforms.For(place.Target.Ref).Budget(place.Target.Ref).Name()
		d.places[i].NeedsApproval = sub.Approval.Required > 0
	}
	return nil
}
