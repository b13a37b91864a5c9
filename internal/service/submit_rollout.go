package service

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// A RolloutRequest asks for one change on many targets, or for an earlier rollout to be undone.
// Its JSON goes into digests, as a Request's does.
type RolloutRequest struct {
	// Request has no target. In a revert it has no operations either.
	Request
	Targets  []string          `json:"Targets"`
	Selector *rollout.Selector `json:"Selector"`
	// Reverts is a rollout's id, and Force is as for one change.
	Reverts string `json:"Reverts"`
	Force   bool   `json:"Force"`
	// Waves and MaxFailures are nil for the default.
	Waves       []rollout.Size `json:"Waves"`
	MaxFailures *rollout.Size  `json:"MaxFailures"`
	// Where is one more condition of the selector.
	Where  *workload.Where `json:"Where,omitzero"`
	WaveBy *rollout.WaveBy `json:"WaveBy,omitzero"`
}

// A draft is a rollout that has been checked and authorised.
type draft struct {
	rollout.Rollout
	members []rollout.Member
}

func (d *draft) targetIDs() (ids []string) {
	for _, m := range d.members {
		ids = append(ids, m.Target.ID)
	}
	return ids
}

// SubmitRollout commits a rollout, or returns the one that its idempotency key already made.
func (s *Service) SubmitRollout(ctx context.Context, by *access.Caller, req RolloutRequest) (rollout.Rollout, error) {
	asked, err := json.Marshal(req, json.Deterministic(true))
	if err != nil {
		return rollout.Rollout{}, err
	}
	// A repeat is looked for first, since its own first try may have changed what a selector finds.
	repeat := s.store.RolloutRepeat(by.Actor, s.storedKey(req.IdempotencyKey, req.Operations), asked)
	r, err := once(ctx, s, func() store.Repeat { return repeat }, true, s.store.Rollout, func() (rollout.Rollout, error) {
		d, err := s.draft(ctx, by, req)
		if err == nil && req.Digest != "" {
			err = s.holdRolloutToPlan(ctx, by, d, req.Digest)
		}
		if err != nil {
			return rollout.Rollout{}, err
		}
		r, err := s.store.AcceptRollout(ctx, d.Rollout, d.members, repeat)
		if err == nil {
			s.log.InfoContext(ctx, change.EventRolloutAccepted, "rollout", r.ID, "targets", len(d.members), "actor", by.Actor.ID)
			s.wake()
		}
		if err == nil && r.State == change.AwaitingApproval {
			if previewed, err := s.previewRollout(ctx, r); err == nil { // otherwise the first read of its plan does it
				r = previewed
			}
		}
		return r, err
	})
	by.TellRollout(&r)
	return r, queueError(err, change.Target{})
}

func (s *Service) draft(ctx context.Context, by *access.Caller, req RolloutRequest) (_ *draft, err error) {
	if !by.IsAnywhere(access.Editor) {
		return nil, s.forbid(ctx, by, nil, "%s is not an editor of any target", by.Actor.Name)
	}
	if err := s.checkTiming(req.Timing); err != nil {
		return nil, err
	}
	d := &draft{}
	d.Request = rollout.Request{Selector: req.Selector, WaveBy: req.WaveBy, RevertsRollout: req.Reverts, Force: req.Force, Change: change.Request{
		Actor: by.Actor, Reason: req.Reason, Operations: req.Operations, Gate: req.Gate, Labels: req.Labels, Override: req.Override, MayBlockOwner: req.MayBlockOwner,
		Timing: req.Timing, Where: req.Where}}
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
	if err = s.authoriseEach(ctx, by, d); !d.Change.Reveals {
		d.Blind = nil
	}
	d.MaxFailures = maxFailures.AtMost(len(d.members))
	d.Unwatched = !slices.ContainsFunc(d.members, func(m rollout.Member) bool {
		return !slices.Contains(s.Describe(m.Target).Unwatched, m.Target.Kind)
	})
	d.Rollout = rollout.New(d.Request, d.Approval, d.members, waves)
	return d, err
}

func (s *Service) draftChange(ctx context.Context, by *access.Caller, req RolloutRequest, d *draft) error {
	if refusals := workload.Validate(req.Operations); len(refusals) > 0 {
		return refused(refusals...)
	}
	if err := s.gather(ctx, by, req, d); err != nil {
		return err
	}
	checked := map[string]bool{}
	for _, m := range d.members {
		t := m.Target
		if checked[t.Kind] {
			continue
		}
		ops, notices, err := s.fit(t, req.Operations)
		if err != nil {
			return err
		} else if len(checked) > 0 && workload.Involves(ops, workload.KindEnv) != workload.Involves(d.Change.Operations, workload.KindEnv) {
			return InvalidFields("invalid_operation", FieldError{Pointer: "/operations", Detail: "they would edit secrets on some targets and variables on others; make two rollouts"})
		}
		checked[t.Kind], d.Change.Operations = true, ops
		d.Change.Notices = append(d.Change.Notices, slices.DeleteFunc(notices, func(w workload.Warning) bool { return slices.Contains(d.Change.Notices, w) })...)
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
	members, err := s.store.RolloutTargets(ctx, r.ID, store.RolloutTargetQuery{})
	if err != nil {
		return err
	}
	for i, m := range members {
		members[i] = rollout.Member{Target: m.Target, Reverts: m.ChangeID}
	}
	err = s.eachMember(ctx, members, func(m *rollout.Member, undone *change.Change) error {
		if undone == nil || !undone.Revertible() {
			return nil
		}
		d.members = append(d.members, *m)
		return needsErased(undone.Inverse(d.Force))
	})
	if err == nil && len(d.members) == 0 {
		return &Error{Kind: Conflict, Code: "nothing_to_revert", Detail: "the rollout left no edit in place"}
	}
	return err
}

// eachMember visits the members, each with the change that it undoes if there is one. It holds only a few of those at a time.
func (s *Service) eachMember(ctx context.Context, members []rollout.Member, visit func(m *rollout.Member, undone *change.Change) error) error {
	return memory.InChunks(ctx, members, 100, func(chunk []rollout.Member) error {
		var ids []string
		for _, m := range chunk {
			if m.Reverts != "" {
				ids = append(ids, m.Reverts)
			}
		}
		undone, err := s.store.ChangesByID(ctx, ids)
		for i := 0; i < len(chunk) && err == nil; i++ {
			err = visit(&chunk[i], undone[chunk[i].Reverts])
		}
		return err
	})
}

// authoriseEach holds every target's change to the grants and policies. The rollout needs as many approvals as any of them.
func (s *Service) authoriseEach(ctx context.Context, by *access.Caller, d *draft) error {
	// A rollout's targets differ in what they mask, so its notes keep no value that any of them could.
	known, err := s.store.TargetsByID(ctx, d.targetIDs())
	if err != nil {
		return err
	}
	var marks secret.SensitiveNames
	for _, stored := range known {
		marks = append(marks, stored.Sensitive...)
	}
	marks = slices.Compact(slices.Sorted(slices.Values(marks)))
	secrets := marks.With(d.Change.Operations).Among(workload.Workload{}, d.Change.Operations, nil)
	err = s.eachMember(ctx, d.members, func(_ *rollout.Member, c *change.Change) error {
		if c != nil {
			known := slices.Concat(knownTo(by, c.Target.Ref, c.Operations, by.Actor.ID == c.Actor.ID), knownTo(by, c.Target.Ref, c.Inverse(true), false))
			secrets = append(secrets, slices.DeleteFunc(marks.Among(workload.Workload{}, known, nil), func(text string) bool { return !secret.Quotes(notesOf(d.Change), []string{text}) })...)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if by.HasAnywhere(access.Reveal) {
		secrets = append(secrets, replacedTexts(d.Change.Operations)...)
	}
	scrubNotes(&d.Change, slices.Compact(slices.Sorted(slices.Values(secrets))))
	by = by.As(d.Change.Actor)

	nth := 0
	return s.eachMember(ctx, d.members, func(m *rollout.Member, undone *change.Change) error {
		sub := store.Submission{Target: m.Target, Request: d.Change}
		sub.Request.Operations, nth = d.Operations(undone), nth+1
		if err := s.authorise(ctx, by, &sub); err != nil {
			if e, ok := errors.AsType[*Error](err); ok && by.Is(access.Viewer, m.Target.Ref) {
				e.Detail = m.Target.Name + ": " + e.Detail
			} else if ok {
				e.Detail = fmt.Sprintf("target %d: %s", nth, e.Detail)
			}
			return err
		}
		d.Approval.Require(sub.Approval)
		d.Change.Readers = sub.Request.Readers // it has added this target's
		d.Change.HidesText, d.Change.NoExpansion, d.Change.Proof = sub.Request.HidesText, sub.Request.NoExpansion, sub.Request.Proof
		if d.Change.Reveals = d.Change.HidesText; !sub.Request.Reveals {
			d.Blind = append(d.Blind, m.Target.ID)
		}
		m.Lane, m.NeedsApproval = s.platforms.Lane(m.Target.Ref), sub.Approval.Required > 0
		return nil
	})
}
