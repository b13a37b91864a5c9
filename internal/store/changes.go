package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store/db"
)

// maxLoadBytes bounds the requests that one call loads, beyond the first.
const maxLoadBytes = 16 << 20

// ErrChanged means that a change was cancelled, or its target paused, since it was read.
var ErrChanged = errors.New("a change has moved on since it was read")

// Change returns the change with that id.
func (s *Store) Change(ctx context.Context, id string) (change.Change, error) {
	c, err := s.getChange(ctx, s.q, id)
	return *cmp.Or(c, &change.Change{}), err
}

// A ChangeQuery selects a page of changes. Zero fields select everything.
type ChangeQuery struct {
	// TargetIDs, unless nil, are all the targets to look at.
	TargetIDs []string
	// Text has words that must all be in the reason, and Labels are each NAME=VALUE.
	Text   string
	Labels []string
	// Name is a variable's or a probe's, and Actor an actor's id or name.
	Name, Actor string
	State       change.State
	// Since is inclusive and Until exclusive.
	Since, Until time.Time
	BeforeID     string
	Limit        int32
}

// Changes lists changes, newest first, and reports whether there are more. A
// page of very large changes is cut short.
func (s *Store) Changes(ctx context.Context, query ChangeQuery) (changes []*change.Change, more bool, err error) {
	params := db.ListChangesParams{FromID: firstIDAt(query.Since), BeforeID: changeIDPrefix + "~", TargetIds: query.TargetIDs, Terms: query.terms(), State: string(query.State), RowLimit: query.Limit + 1}
	if len(query.TargetIDs) == 1 { // an index has one target's changes in order
		params.TargetID, params.TargetIds = query.TargetIDs[0], nil
	}
	if !query.Until.IsZero() {
		params.BeforeID = firstIDAt(query.Until)
	}
	if query.BeforeID != "" {
		params.BeforeID = min(params.BeforeID, query.BeforeID)
	}
	var rows []db.Change
	// One target has fewer changes than a name, an actor or a word does, though more than a label.
	if terms := query.terms(); len(terms) > 0 && (params.TargetID == "" || len(query.Labels) > 0) {
		rows, err = s.q.SearchChanges(ctx, db.SearchChangesParams{Term: terms[0], MoreTerms: terms[1:], FromID: params.FromID, BeforeID: params.BeforeID,
			TargetID: params.TargetID, TargetIds: params.TargetIds, State: params.State, RowLimit: params.RowLimit})
	} else {
		rows, err = s.q.ListChanges(ctx, params)
	}
	if err != nil {
		return changes, more, err
	}
	changes, err = s.load(ctx, s.q, withinBudget(rows[:min(len(rows), int(query.Limit))]))
	return changes, len(rows) > len(changes), err
}

// FinishedAmong returns those of the ids whose changes are done.
func (s *Store) FinishedAmong(ctx context.Context, ids []string) ([]string, error) {
	return s.q.FinishedAmong(ctx, ids)
}

// lockChange reads a change under the lock on its target.
func (s *Store) lockChange(ctx context.Context, q *db.Queries, id string) (*change.Change, error) {
	if _, err := q.LockTargetOfChange(ctx, id); err != nil {
		return nil, err
	}
	return s.getChange(ctx, q, id)
}

func (s *Store) getChange(ctx context.Context, q *db.Queries, id string) (*change.Change, error) {
	row, err := q.GetChange(ctx, id)
	if err != nil {
		return nil, err
	}
	changes, err := s.load(ctx, q, []db.Change{row})
	if err != nil {
		return nil, err
	}
	return changes[0], nil
}

// update saves changes of one locked target, with events. Each that is now done
// gets its finish time and its last event. Each must still have the state that it was read with.
func (s *Store) update(ctx context.Context, q *db.Queries, targetID string, changes []*change.Change, was map[string]change.State, events ...change.Event) error {
	values := s.newSealer(targetID)
	params := db.UpdateChangesParams{Now: time.Now().UTC().Truncate(time.Microsecond)}
	for _, c := range changes {
		outcome, err := values.seal(c.Outcome)
		if err != nil {
			return err
		}
		params.Ids, params.Outcomes = append(params.Ids, c.ID), append(params.Outcomes, string(outcome))
		params.Was, params.States = append(params.Was, string(was[c.ID])), append(params.States, string(c.State))
		params.Seqs = append(params.Seqs, c.Seq)
		params.Done, params.CancelledBy = append(params.Done, c.State.Done()), append(params.CancelledBy, c.CancelledBy)
		if c.State.Done() {
			c.FinishedAt = &params.Now
			events = append(events, finishedEvent(c, values))
		}
	}
	if len(changes) > 0 {
		if updated, err := q.UpdateChanges(ctx, params); err != nil {
			return err
		} else if int(updated) != len(changes) {
			return ErrChanged
		}
	}
	if err := values.save(ctx, q); err != nil {
		return err
	}
	return insertEvents(ctx, q, events...)
}

// renumber gives a new place to each change that ends in effect after a later one has, as when an urgent
// one has passed it. What is known of a target goes by those places. It returns the last of them.
func renumber(ctx context.Context, q *db.Queries, changes []*change.Change, last int64) (_ int64, err error) {
	for _, c := range changes {
		if !c.State.Done() || !c.Applied && !c.Unverified {
			continue
		} else if c.Seq <= last {
			if c.Seq, err = q.TakePlace(ctx, c.Target.ID); err != nil {
				return last, err
			}
		}
		last = c.Seq
	}
	return last, nil
}

func withinBudget(rows []db.Change) []db.Change {
	total := 0
	for i, row := range rows {
		if total += int(row.Size); total > maxLoadBytes && i > 0 {
			return rows[:i]
		}
	}
	return rows
}

// load completes rows with their targets and their values. The targets are read
// after the changes, so their marks cover them.
func (s *Store) load(ctx context.Context, q *db.Queries, rows []db.Change) ([]*change.Change, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	changes := make([]*change.Change, len(rows))
	var targetIDs []string
	var docs []sealed
	for i, row := range rows {
		c := &change.Change{ID: row.ID, Seq: row.Seq, State: change.State(row.State),
			CreatedAt: createdAt(row.ID), ReadyAt: row.ReadyAt, FinishedAt: row.FinishedAt, CancelledBy: row.CancelledBy, UndoneAt: row.UndoneAt}
		changes[i], targetIDs = c, append(targetIDs, row.TargetID)
		var madeAt time.Time // a change that has yet to run needs its values, and has stored them itself
		if row.FinishedAt != nil {
			madeAt = row.ReadyAt
		}
		docs = append(docs, sealed{row.Request, &c.Request, madeAt}, sealed{row.Outcome, &c.Outcome, madeAt}, sealed{row.Approval, &c.Approval, madeAt})
	}
	targets, err := targetsByID(ctx, q, targetIDs)
	if err != nil {
		return nil, err
	}
	for i, c := range changes {
		c.Target = targets[targetIDs[i]]
	}
	return changes, s.unseal(ctx, q, docs)
}

func statesOf(changes ...*change.Change) map[string]change.State {
	states := map[string]change.State{}
	for _, c := range changes {
		states[c.ID] = c.State
	}
	return states
}
