package store

import (
	"cmp"
	"context"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/store/db"
)

// A Scope selects the targets of a search. The zero Scope is all of them.
type Scope struct {
	Reach change.Reach
	// TargetID is one target, and Pattern an expression that a reference or a name must fit.
	TargetID, Pattern string
}

// targetsIn returns nil for all targets.
func (s *Store) targetsIn(ctx context.Context, scope Scope) ([]string, error) {
	if scope.Reach.Targets+scope.TargetID+scope.Pattern == "" {
		return nil, nil
	}
	ids, err := s.q.TargetsMatching(ctx, scope.Reach.Targets, scope.Pattern, scope.TargetID)
	return append([]string{}, ids...), err
}

// shareOf returns how many rows each of some targets may give, so that a query over very many reads a bounded number.
func shareOf(targets []string, limit int32) int32 {
	return min(limit, max(50_000/int32(len(targets)+1), 101))
}

// withinShares returns the keys of rows, up to where one target's share has run out, since what comes after may have gaps.
func withinShares[Row, Key any](rows []Row, read func(Row) (_ Key, endsShare bool)) (keys []Key, cut bool) {
	for i := 0; i < len(rows) && !cut; i++ {
		var key Key
		key, cut = read(rows[i])
		keys = append(keys, key)
	}
	return keys, cut
}

// A ChangeQuery selects a page of changes. Zero fields select everything.
type ChangeQuery struct {
	Scope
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

// searchSteps are how many changes a search looks at in each further step, while its page is not full.
var searchSteps = []int32{400, 2000, 2000}

// Changes lists changes, newest first, and returns the BeforeID of the next page if there may be one.
// A page is cut short if its changes are very large, or if very many had to be passed over.
func (s *Store) Changes(ctx context.Context, query ChangeQuery) (page []*change.Change, next string, _ error) {
	found, next, err := s.findChanges(ctx, query)
	if err != nil {
		return nil, "", err
	}
	var ids []string
	for i, size := 0, 0; i < len(found) && i < int(query.Limit) && size < maxLoadBytes; i++ {
		ids, size = append(ids, found[i].ID), size+int(found[i].Size)
	}
	var byID map[string]*change.Change
	n, err := memory.Fit(ctx, ids, func(ids []string) (err error) {
		byID, err = s.ChangesByID(ctx, ids)
		return err
	})
	if err != nil {
		return nil, "", err
	} else if n < len(found) {
		next = ids[n-1]
	}
	for _, id := range ids[:n] {
		page = append(page, byID[id])
	}
	return page, next, nil
}

// findChanges returns up to one more than the limit, and the id that it has looked down to unless that is the end.
func (s *Store) findChanges(ctx context.Context, query ChangeQuery) (found []db.SiftChangesRow, reached string, _ error) {
	targetIDs, err := s.targetsIn(ctx, query.Scope)
	if err != nil {
		return nil, "", err
	}
	if reached = cmp.Or(query.BeforeID, changeIDPrefix+"~"); !query.Until.IsZero() {
		reached = min(reached, firstIDAt(query.Until))
	}
	sift := db.SiftChangesParams{TargetIds: targetIDs, State: string(query.State), Terms: query.terms(), Whole: query.Reach.Whole, Names: query.Reach.Names, NamesOn: query.Reach.NamesOn, ActorID: query.Reach.ActorID}
	for _, step := range append([]int32{query.Limit + 1}, searchSteps...) {
		if query.BeforeID = reached; reached == "" || len(found) > int(query.Limit) {
			break
		} else if sift.Ids, reached, err = s.candidates(ctx, query, targetIDs, step); err != nil {
			return nil, "", err
		}
		sift.RowLimit = query.Limit + 1 - int32(len(found))
		rows, err := s.q.SiftChanges(ctx, sift)
		if found = append(found, rows...); err != nil {
			return nil, "", err
		}
	}
	return found, reached, nil
}

// maxIndexedTerms is how many of a search's terms are tried as its index.
const maxIndexedTerms = 4

// candidates returns the newest ids in whichever index reaches furthest back with so many, and how far that is.
func (s *Store) candidates(ctx context.Context, query ChangeQuery, targetIDs []string, limit int32) (best []string, reached string, _ error) {
	from, before, terms := firstIDAt(query.Since), query.BeforeID, query.terms()
	var indexes []func() (ids []string, cut bool, _ error)
	for _, term := range terms[:min(len(terms), maxIndexedTerms)] {
		indexes = append(indexes, func() ([]string, bool, error) {
			ids, err := s.q.NewestWithTerm(ctx, db.NewestWithTermParams{Term: term, FromID: from, BeforeID: before, RowLimit: limit})
			return ids, false, err
		})
	}
	if targetIDs != nil {
		indexes = append(indexes, func() ([]string, bool, error) {
			rows, err := s.q.NewestOfTargets(ctx, db.NewestOfTargetsParams{TargetIds: targetIDs, FromID: from, BeforeID: before, Share: shareOf(targetIDs, limit), RowLimit: limit})
			ids, cut := withinShares(rows, func(row db.NewestOfTargetsRow) (string, bool) { return row.ID, row.EndsShare })
			return ids, cut, err
		})
	}
	if query.State != "" || indexes == nil {
		indexes = append(indexes, func() ([]string, bool, error) {
			ids, err := s.q.NewestChanges(ctx, db.NewestChangesParams{State: string(query.State), FromID: from, BeforeID: before, RowLimit: limit})
			return ids, false, err
		})
	}
	for _, newest := range indexes {
		ids, cut, err := newest()
		if err != nil || !cut && len(ids) < int(limit) {
			return ids, "", err
		} else if last := ids[len(ids)-1]; best == nil || last < reached {
			best, reached = ids, last
		}
	}
	return best, reached, nil
}
