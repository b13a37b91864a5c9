package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// StepRollouts moves every rollout on. Each step is one transaction, which any replica may take
// at any time. It reports whether it made any change, and returns the rollouts that have ended.
func (s *Store) StepRollouts(ctx context.Context) (started bool, finished []rollout.Rollout, _ error) {
	ids, err := s.q.OpenRollouts(ctx)
	for _, id := range ids {
		var r rollout.Rollout
		var made bool
		stepErr := s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
			row, err := q.ClaimRollout(ctx, id)
			if errors.Is(err, ErrNotFound) {
				return nil
			} else if err != nil {
				return err
			}
			if r, err = s.loadRollout(ctx, q, row); err == nil {
				made, err = s.stepRollout(ctx, q, &r)
			}
			return err
		})
		if started, err = started || made, errors.Join(err, stepErr); stepErr == nil && r.Done() {
			finished = append(finished, r)
		}
	}
	return started, finished, err
}

// stepRollout carries out a locked rollout's next step, and reports whether it made any change.
func (s *Store) stepRollout(ctx context.Context, q *db.Queries, r *rollout.Rollout) (bool, error) {
	rows, err := q.RunningRolloutTargets(ctx, r.ID)
	if err != nil {
		return false, err
	}
	started := make([]rollout.Member, len(rows))
	for i, row := range rows {
		started[i] = rollout.Member{Wrote: row.Wrote, Position: int(row.Position), Lane: row.Lane, ChangeID: row.ChangeID, State: change.State(row.State),
			Error: failureFrom(row.Error), Target: change.Target{ID: row.TargetID, Undoing: row.Undoing, Target: remote.Target{Name: row.Name}}}
		_ = json.Unmarshal(row.Warnings, &started[i].Warnings) // it is NULL if there are none
	}
	step := r.Advance(started, time.Now())
	withdrawn, err := s.withdraw(ctx, q, r, step.Withdraw)
	if err != nil {
		return false, err
	}
	made, err := s.startMembers(ctx, q, r, step)
	if err != nil {
		return false, err
	}
	for _, m := range slices.Concat(step.Ended, withdrawn, made) { // as one join, this would be planned as a scan of the whole rollout
		if err := q.SetRolloutTarget(ctx, db.SetRolloutTargetParams{RolloutID: r.ID, Position: int32(m.Position), State: string(m.State), ChangeID: m.ChangeID}); err != nil {
			return false, err
		}
	}
	if r.Finish(time.Now().UTC()) {
		event := r.Event(change.EventRolloutFinished, r.Change.Actor, "")
		event.Error, event.Time = r.Error, *r.FinishedAt
		if r.FirstChange == "" { // no change has a copy of its values to show
			err = q.HandOverValues(ctx, r.ID)
		}
		err = errors.Join(err, insertEvents(ctx, q, event), q.DeleteValuesOf(ctx, r.ID))
	}
	if err != nil {
		return false, err
	}
	return len(made) > 0, saveRollout(ctx, q, r)
}

func saveRollout(ctx context.Context, q *db.Queries, r *rollout.Rollout) error {
	progress, err := json.Marshal(r.Progress)
	if err != nil {
		return err
	}
	return q.SaveRollout(ctx, db.SaveRolloutParams{ID: r.ID, State: string(r.State), Progress: progress, FinishedAt: r.FinishedAt})
}

// startMembers makes the changes that there is room for, and returns the members that have moved.
func (s *Store) startMembers(ctx context.Context, q *db.Queries, r *rollout.Rollout, step rollout.Step) (moved []rollout.Member, _ error) {
	if step.Start == 0 {
		return nil, nil
	}
	rows, err := q.NextRolloutTargets(ctx, db.NextRolloutTargetsParams{RolloutID: r.ID, Wave: int32(r.Current() + 1), Lanes: r.Lanes,
		Room: step.Room, RowLimit: int32(min(step.Start, maxIntake))})
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	var group []*arrival
	var positions []int
	loaded := 0
	for _, row := range rows {
		if loaded > maxIntakeBytes { // the rest start at the next step
			break
		}
		var undone *change.Change
		if row.Reverts != "" {
			if undone, err = s.getChange(ctx, q, row.Reverts); err != nil {
				return nil, err
			}
		}
		sub := Submission{Target: targetFrom(row.Target), Request: r.For(targetFrom(row.Target)), Approval: r.Approval}
		sub.Request.Rollout, sub.Request.Reverts, sub.Request.Operations = r.ID, row.Reverts, r.Operations(undone)
		if sub.Request.NotBefore, sub.Request.Proof = (time.Time{}), nil; r.Total().Succeeded == 0 {
			sub.Request.RolloutDue = r.Change.NotBefore
		}
		if r.Approval.Made {
			previews, err := s.previews(ctx, q, r.ID, []int32{row.Position})
			if err != nil {
				return nil, err
			}
			sub.Approval.Preview = *cmp.Or(previews[int(row.Position)], &change.Preview{Made: true})
		}
		if slices.ContainsFunc(sub.Request.Operations, workload.Operation.SetsErased) {
			m := rollout.Member{Target: sub.Target, Position: int(row.Position), State: change.Failed, Error: &change.Failure{Detail: "a value that it needs has been erased"}}
			r.Count(m)
			moved = append(moved, m)
			continue
		}
		a, err := s.prepare(sub)
		if err != nil {
			return nil, err
		}
		group, positions, loaded = append(group, a), append(positions, int(row.Position)), loaded+int(a.size)
	}
	err = s.insert(ctx, q, group)
	for i, a := range group {
		if a.err == nil { // one whose queue is full is tried again at the next step
			moved = append(moved, rollout.Member{Position: positions[i], State: rollout.Running, ChangeID: a.ID})
			r.Running, r.FirstChange = r.Running+1, cmp.Or(r.FirstChange, a.ID)
		}
	}
	return moved, err
}

// withdraw cancels those of the members' changes that are still only queued, and returns those members.
func (s *Store) withdraw(ctx context.Context, q *db.Queries, r *rollout.Rollout, members []rollout.Member) (moved []rollout.Member, _ error) {
	slices.SortFunc(members, func(a, b rollout.Member) int { return cmp.Compare(a.Target.ID, b.Target.ID) }) // the order of locking
	for _, m := range members {
		c, err := s.lockChange(ctx, q, m.ChangeID)
		if err == nil && c.State == change.Queued {
			err = s.decide(ctx, q, c, change.Decision{Action: change.Cancel, By: change.Actor{ID: change.System.ID, Name: "its rollout"}})
			r.Running, moved = r.Running-1, append(moved, rollout.Member{Position: m.Position, State: rollout.Pending})
		}
		if err != nil {
			return nil, err
		}
	}
	return moved, nil
}
