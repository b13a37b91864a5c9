package service

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// A HistorySearch selects items of the history.
type HistorySearch struct {
	store.HistoryQuery
	// Target is one target, or a pattern as in the access file.
	Target string
}

// History returns what the caller may see of a page of changes, rollouts, outside edits and deploys, and where to go on if there may be more.
func (s *Service) History(ctx context.Context, by *access.Caller, search HistorySearch) (page []store.Item, next *store.Bookmark, err error) {
	if search.Scope, err = s.scope(ctx, by, search.Target); err != nil {
		return nil, nil, err
	}
	all, next, err := s.store.History(ctx, search.HistoryQuery)
	for i := 0; i < len(all) && err == nil; i++ {
		item, sees := all[i], false
		switch item.Type {
		case store.TypeChange:
			sees = by.Sees(item.Change)
			by.Tell(item.Change)
		case store.TypeRollout:
			sees, err = s.holds(ctx, by, access.Viewer, *item.Rollout)
			by.TellRollout(item.Rollout)
		case store.TypeOutsideEdit:
			item.Drift.Edits = visibleEdits(by, *item.Drift, search.Name)
			sees = len(item.Drift.Edits) > 0
		case store.TypeDeploy:
			sees = by.IsWhole(access.Viewer, item.Deploy.Target.Ref)
		}
		if sees {
			page = append(page, item)
		}
	}
	return page, next, err
}

// ToUndo returns a target's latest change that is in place, as far as the caller may see its history.
func (s *Service) ToUndo(ctx context.Context, by *access.Caller, target string) (undo change.Undo, _ error) {
	t, err := s.Target(ctx, by, target)
	if err != nil {
		return undo, err
	}
	search := HistorySearch{Target: t.ID, HistoryQuery: store.HistoryQuery{ChangeQuery: store.ChangeQuery{Limit: 20}}}
	for next := &search.From; next != nil && !undo.Ended(); {
		var page []store.Item
		search.From = *next
		if page, next, err = s.History(ctx, by, search); err != nil {
			return undo, err
		}
		for i := 0; i < len(page) && !undo.Ended(); i++ {
			switch item := page[i]; item.Type {
			case store.TypeChange:
				undo.AddChange(item.Change)
			case store.TypeOutsideEdit:
				undo.AddDrift(*item.Drift)
			case store.TypeDeploy:
				undo.AddDeploy(item.At)
			}
		}
	}
	if c := undo.Busy; c != nil {
		return undo, &Error{Kind: Conflict, Code: "undo_under_way", Detail: fmt.Sprintf("%s is being put back already, under %s, which is %s; wait for that to end", t.Name, c.ID, c.State)}
	} else if undo.Change == nil {
		return undo, &Error{Kind: Conflict, Code: "nothing_to_undo", Detail: "no change of Amend's is in place on " + t.Name + "; for an outside edit, restore it to an earlier time"}
	}
	return undo, nil
}

// visibleEdits returns those that the caller may see, and whose names fit a pattern if one is given.
func visibleEdits(by *access.Caller, d change.Drift, name string) []workload.Edit {
	return slices.DeleteFunc(d.Edits, func(e workload.Edit) bool {
		return !by.Covers(access.Viewer, d.Target.Ref, e.Key) || name != "" && !workload.FitsAnyCase(name, e.Key.Name)
	})
}

// Drifts returns a page of outside edits, as far as the caller may see them, and the id to go on from.
func (s *Service) Drifts(ctx context.Context, by *access.Caller, target string, beforeID int64, limit int32) (page []change.Drift, next int64, _ error) {
	scope, err := s.scope(ctx, by, target)
	if err != nil {
		return nil, 0, err
	}
	page, next, err = s.store.Drifts(ctx, store.DriftQuery{Scope: scope, BeforeID: beforeID, Limit: limit})
	for i, d := range page {
		page[i].Edits = visibleEdits(by, d, "")
	}
	return slices.DeleteFunc(page, func(d change.Drift) bool { return len(d.Edits) == 0 }), next, err
}

// Drift returns one outside edit, as far as the caller may see it.
func (s *Service) Drift(ctx context.Context, by *access.Caller, id int64) (change.Drift, error) {
	d, err := s.store.Drift(ctx, id)
	if d.Edits = visibleEdits(by, d, ""); errors.Is(err, store.ErrNotFound) || err == nil && len(d.Edits) == 0 {
		return change.Drift{}, &Error{Kind: NotFound, Code: "edit_not_found", Detail: "there is no such outside edit"}
	}
	return d, err
}

// RevertOf returns the change that has reverted c or is about to, unless that has been reverted in turn. It is nil if there is none.
func (s *Service) RevertOf(ctx context.Context, c *change.Change) (*change.Change, error) {
	id, err := s.store.LatestRevert(ctx, c)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	revert, err := s.store.Change(ctx, id)
	if err != nil {
		return nil, err
	}
	if again, err := s.RevertOf(ctx, &revert); err != nil || again != nil && again.State.Done() {
		return nil, err
	}
	return &revert, nil
}
