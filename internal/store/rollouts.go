package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/oklog/ulid/v2"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store/db"
)

// AcceptRollout commits a new rollout with its members, in order. It fails if its idempotency key is taken.
func (s *Store) AcceptRollout(ctx context.Context, r rollout.Rollout, members []rollout.Member, repeat Repeat) (rollout.Rollout, error) {
	r.ID = newID(RolloutIDPrefix, ulid.Make())
	var targets []change.Target
	rows := db.InsertRolloutTargetsParams{RolloutID: r.ID}
	for i, m := range members {
		members[i].Position = i + 1
		targets, rows.TargetIds, rows.Waves = append(targets, m.Target), append(rows.TargetIds, m.Target.ID), append(rows.Waves, int32(m.Wave))
		rows.NeedApproval, rows.Lanes, rows.Reverts = append(rows.NeedApproval, m.NeedsApproval), append(rows.Lanes, m.Lane), append(rows.Reverts, m.Reverts)
	}
	values := s.newSealer(r.ID)
	insert := db.InsertRolloutParams{ID: r.ID, ActorID: repeat.actorID, RequestHash: repeat.digest, State: string(r.State)}
	if repeat.key != "" {
		insert.IdempotencyKey = &repeat.key
	}
	var sealErr, marshalErr error
	insert.Request, sealErr = values.seal(r.Request)
	insert.Progress, marshalErr = json.Marshal(r.Progress)
	if err := errors.Join(sealErr, marshalErr); err != nil {
		return r, err
	}
	event := r.Event(change.EventRolloutAccepted, r.Change.Actor, r.Change.Reason)
	event.Override, event.Labels, event.Reverts, event.NotBefore = r.Change.Override, r.Change.Labels, r.RevertsRollout, r.Change.NotBefore
	for _, op := range r.Names() {
		event.Operations = append(event.Operations, change.EventEdit{Key: op.Key})
	}
	err := s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if err := q.InsertRollout(ctx, insert); err != nil {
			return err
		}
		return errors.Join(knowTargets(ctx, q, targets...), q.InsertRolloutTargets(ctx, rows), values.save(ctx, q), s.keepPreviews(ctx, q, r.ID, members), insertEvents(ctx, q, event))
	})
	if err != nil {
		return r, err
	}
	return s.Rollout(ctx, r.ID)
}

func (s *Store) loadRollout(ctx context.Context, q *db.Queries, row db.Rollout) (rollout.Rollout, error) {
	r := rollout.Rollout{ID: row.ID, State: change.State(row.State), CreatedAt: CreatedAt(row.ID), FinishedAt: row.FinishedAt}
	return r, s.unseal(ctx, q, []sealed{{json: row.Request, into: &r.Request}, {json: row.Progress, into: &r.Progress}})
}

// showRollout loads a rollout with what it takes to show its operations.
func (s *Store) showRollout(ctx context.Context, q *db.Queries, row db.Rollout) (rollout.Rollout, error) {
	r, err := s.loadRollout(ctx, q, row)
	if err != nil {
		return r, err
	}
	if r.Done() && r.FirstChange != "" && r.RevertsRollout == "" {
		first, err := s.getChange(ctx, q, r.FirstChange)
		if err != nil {
			return r, err
		}
		r.Change.Operations, r.Change.Where = first.Operations, first.Where
	}
	if r.Done() && r.Wrote {
		if r.RevertedBy, err = q.RevertOfRollout(ctx, r.ID); err != nil {
			return r, err
		}
	}
	marks, err := q.RolloutMarks(ctx, r.ID)
	r.Sensitive = secret.SensitiveNames(marks).With(r.Change.Operations)
	return r, err
}

// Rollout returns the rollout with that id.
func (s *Store) Rollout(ctx context.Context, id string) (r rollout.Rollout, err error) {
	row, err := s.q.GetRollout(ctx, id)
	if err == nil {
		r, err = s.showRollout(ctx, s.q, row)
	}
	return r, err
}

// AnyHalted reports whether any of the changes belongs to a rollout that has been paused or stopped.
func (s *Store) AnyHalted(ctx context.Context, changes []*change.Change) (bool, error) {
	var ids []string
	for _, c := range changes {
		ids = append(ids, c.Rollout)
	}
	return s.q.AnyHalted(ctx, ids)
}

// A RolloutQuery selects a page of rollouts. Zero fields select everything.
type RolloutQuery struct {
	// Reach must cover all of a rollout's targets.
	Reach    change.Reach
	State    change.State
	BeforeID string
	Limit    int32
}

// rolloutSteps is the most rollouts that one search looks at.
const rolloutSteps = 1000

// Rollouts lists rollouts, newest first, and returns the BeforeID of the next page if there may be one. A page is cut short as one of Changes is.
func (s *Store) Rollouts(ctx context.Context, query RolloutQuery) (page []rollout.Rollout, next string, err error) {
	params := db.ListRolloutsParams{BeforeID: cmp.Or(query.BeforeID, RolloutIDPrefix+"~"), State: string(query.State), RowLimit: query.Limit + 1,
		Unfinished: slices.Contains([]change.State{change.AwaitingApproval, change.Scheduled, rollout.Running, rollout.Paused, rollout.Stopping}, query.State)}
	if params.TargetIds, err = s.targetsIn(ctx, Scope{Reach: query.Reach}); err != nil {
		return nil, "", err
	} else if params.TargetIds != nil || query.State != "" {
		params.RowLimit = max(params.RowLimit, rolloutSteps)
	}
	rows, err := s.q.ListRollouts(ctx, params)
	for _, row := range rows {
		if row.Wanted && len(page) == int(query.Limit) {
			return page, next, nil
		} else if row.Wanted {
			r, err := s.Rollout(ctx, row.ID)
			if errors.Is(err, memory.ErrFull) && len(page) > 0 {
				return page, next, nil
			} else if err != nil {
				return nil, "", err
			}
			page = append(page, r)
		}
		next = row.ID
	}
	if len(rows) < int(params.RowLimit) {
		next = ""
	}
	return page, next, err
}

// A RolloutTargetQuery selects a rollout's targets, in order. The zero query selects all.
type RolloutTargetQuery struct {
	States       []string
	After, Limit int32
}

// RolloutTargets lists the targets of a rollout.
func (s *Store) RolloutTargets(ctx context.Context, id string, query RolloutTargetQuery) (targets []rollout.Member, err error) {
	limit, release := query.Limit, memory.Mark(ctx)
	if limit == 0 {
		if limit, err = s.q.RolloutSize(ctx, id); err != nil {
			return nil, err
		}
	}
	if err := memory.Charge(ctx, int(limit)*targetBytes); err != nil {
		return nil, err
	}
	rows, err := s.q.ListRolloutTargets(ctx, db.ListRolloutTargetsParams{RolloutID: id, AfterPosition: query.After, States: query.States, RowLimit: limit})
	if release(); err == nil {
		err = memory.Charge(ctx, len(rows)*targetBytes)
	}
	for _, row := range rows {
		targets = append(targets, rollout.Member{Target: targetFrom(row.Target), Position: int(row.Position), Wave: int(row.Wave),
			NeedsApproval: row.NeedsApproval, Reverts: row.Reverts, State: change.State(row.State), ChangeID: row.ChangeID, Error: failureFrom(row.Error)})
	}
	return targets, err
}

func failureFrom(stored []byte) (failure *change.Failure) {
	if json.Unmarshal(stored, &failure) != nil { // there is none
		return nil
	}
	return failure
}
