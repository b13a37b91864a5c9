package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// The types of history item.
const (
	TypeChange      = "change"
	TypeRollout     = "rollout"
	TypeOutsideEdit = "outside_edit"
	TypeDeploy      = "deploy"
)

// A Bookmark is a place in the history. The zero Bookmark is its start.
type Bookmark struct {
	At time.Time
	ID string
}

// An Item of the history has one of its four parts.
type Item struct {
	Bookmark
	Type    string
	Change  *change.Change
	Rollout *rollout.Rollout
	Drift   *change.Drift
	Deploy  *change.Deploy

	size int
}

// Time returns when it took effect or, if it has not ended, when it was asked for.
func (i Item) Time() time.Time {
	if i.At.Equal(endOfTime) {
		return CreatedAt(i.ID)
	}
	return i.At.UTC()
}

// A HistoryQuery selects a page of the history. Its Since and Until go by when things took effect, and its BeforeID is not used.
// Its Name and Actor are patterns, in which letter case does not count and * stands for anything.
type HistoryQuery struct {
	ChangeQuery
	// Type is one of the types, and IDPart a part of a change's or a rollout's id.
	Type, IDPart string
	// Pending selects what has not ended, and changes that are to expire.
	Pending bool
	From    Bookmark
}

// History lists what has not ended, and then the rest by when it took effect, newest first. It returns where to go on if there may be more.
func (s *Store) History(ctx context.Context, query HistoryQuery) (page []Item, next *Bookmark, _ error) {
	items, err := s.newestItems(ctx, query)
	if err != nil || len(items) == 0 {
		return nil, nil, err
	}
	slices.SortFunc(items, func(a, b Item) int { return cmp.Or(b.At.Compare(a.At), strings.Compare(b.ID, a.ID)) })
	n := 0
	for size := 0; n < len(items) && n < int(query.Limit) && size < maxLoadBytes; n++ {
		size += items[n].size
	}
	if n, err = memory.Fit(ctx, items[:n], func(some []Item) error { return s.loadItems(ctx, some) }); err != nil {
		return nil, nil, err
	} else if n < len(items) {
		next = new(items[n-1].Bookmark)
	}
	return slices.DeleteFunc(items[:n], func(item Item) bool { return item.Rollout != nil && !query.finds(item.Rollout) }), next, nil
}

// exactTerms returns those that are not patterns.
func (q HistoryQuery) exactTerms() []string {
	return ChangeQuery{Text: q.Text, Labels: q.Labels}.terms()
}

func (q HistoryQuery) finds(r *rollout.Rollout) bool {
	asked := r.Change
	asked.Rollout, asked.Operations = r.ID, r.Names()
	has := termsOf(asked)
	fits := func(kind, pattern string) bool {
		return pattern == "" || slices.ContainsFunc(has, func(term string) bool { return workload.FitsAnyCase(kind+pattern, term) })
	}
	return fits("name:", q.Name) && fits("actor:", q.Actor) && !slices.ContainsFunc(q.exactTerms(), func(term string) bool { return !slices.Contains(has, term) })
}

// like turns a pattern into SQL's.
var like = strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`, "*", "%").Replace

// termsLike returns nil for no pattern.
func (s *Store) termsLike(ctx context.Context, kind, pattern string) ([]string, error) {
	if pattern == "" {
		return nil, nil
	}
	terms, err := s.q.TermsLike(ctx, kind, like(pattern))
	return append([]string{}, terms...), err
}

// newestItems returns, of each type that can meet the query, up to one more than the limit.
func (s *Store) newestItems(ctx context.Context, q HistoryQuery) (items []Item, _ error) {
	targetIDs, err := s.targetsIn(ctx, q.Scope)
	names, namesErr := s.termsLike(ctx, "name:", q.Name)
	actors, actorsErr := s.termsLike(ctx, "actor:", q.Actor)
	if err = cmp.Or(err, namesErr, actorsErr); err != nil {
		return nil, err
	}
	from, limit := q.From, q.Limit+1
	if from.At.IsZero() {
		from.At = cmp.Or(q.Until, endOfTime.Add(time.Second))
	}
	wanted := func(itemType string, can bool) bool { return err == nil && can && cmp.Or(q.Type, itemType) == itemType }
	unasked := q.Text == "" && len(q.Labels) == 0 && q.State == "" && q.IDPart == "" && !q.Pending // what is done outside has none of these
	if wanted(TypeChange, true) {
		var rows []db.ChangesByEffectRow
		rows, err = s.q.ChangesByEffect(ctx, db.ChangesByEffectParams{Before: from.At, BeforeID: from.ID, Since: q.Since, TargetIds: targetIDs, TargetID: q.TargetID,
			State: string(q.State), IDPart: q.IDPart, Pending: q.Pending, Names: names, Actors: actors, Rarest: cmp.Or(q.exactTerms()...), Terms: q.exactTerms(), RowLimit: limit})
		for _, row := range rows {
			items = append(items, Item{Type: TypeChange, Bookmark: Bookmark{row.At, row.ID}, size: int(row.Size)})
		}
	}
	if wanted(TypeRollout, true) {
		var rows []db.RolloutsByEffectRow
		rows, err = s.q.RolloutsByEffect(ctx, db.RolloutsByEffectParams{Before: from.At, BeforeID: from.ID, Since: q.Since, TargetIds: targetIDs, State: string(q.State), IDPart: q.IDPart, Pending: q.Pending, RowLimit: limit})
		for _, row := range rows {
			items = append(items, Item{Type: TypeRollout, Bookmark: Bookmark{row.At, row.ID}})
		}
	}
	if wanted(TypeOutsideEdit, unasked) {
		var rows []db.DriftsByEffectRow
		rows, err = s.q.DriftsByEffect(ctx, db.DriftsByEffectParams{Before: from.At, BeforeID: from.ID, Since: q.Since, TargetIds: targetIDs, Author: like(q.Actor), Name: like(q.Name), RowLimit: limit})
		for _, row := range rows {
			items = append(items, Item{Type: TypeOutsideEdit, Bookmark: Bookmark{row.At, fmt.Sprint(driftIDPrefix, row.ID)}, size: int(row.Size) * compression})
		}
	}
	if wanted(TypeDeploy, unasked && q.Name == "") {
		var rows []db.DeploysByEffectRow
		rows, err = s.q.DeploysByEffect(ctx, db.DeploysByEffectParams{Before: from.At, BeforeID: from.ID, Since: q.Since, TargetIds: targetIDs, Author: like(q.Actor), RowLimit: limit})
		for _, row := range rows {
			d := row.Deploy
			items = append(items, Item{Type: TypeDeploy, Bookmark: Bookmark{d.SeenAt, d.ID}, Deploy: &change.Deploy{Target: targetFrom(row.Target), By: d.Author, Before: d.Before, After: d.After}})
		}
	}
	return items, err
}

const driftIDPrefix = "edit_"

func (s *Store) loadItems(ctx context.Context, items []Item) error {
	var changeIDs []string
	var driftIDs []int64
	for i, item := range items {
		switch item.Type {
		case TypeChange:
			changeIDs = append(changeIDs, item.ID)
		case TypeOutsideEdit:
			id, _ := strconv.ParseInt(strings.TrimPrefix(item.ID, driftIDPrefix), 10, 64) // it was made from one
			driftIDs = append(driftIDs, id)
		case TypeRollout:
			r, err := s.Rollout(ctx, item.ID)
			if items[i].Rollout = &r; err != nil {
				return err
			}
		}
	}
	changes, err := s.ChangesByID(ctx, changeIDs)
	drifts, driftsErr := s.driftsByID(ctx, driftIDs)
	byID := map[string]*change.Drift{}
	for _, d := range drifts {
		byID[fmt.Sprint(driftIDPrefix, d.ID)] = &d
	}
	for i, item := range items {
		items[i].Change, items[i].Drift = changes[item.ID], byID[item.ID]
	}
	return errors.Join(err, driftsErr)
}

// LatestRevert returns the id of the latest change that has reverted c or is about to, or ErrNotFound.
func (s *Store) LatestRevert(ctx context.Context, c *change.Change) (string, error) {
	return s.q.LatestRevert(ctx, c.Target.ID, c.ID)
}
