package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store/db"
)

// targetBytes is about what a target takes in memory, with the row that it came from.
const targetBytes = 1500

func targetFrom(row db.Target) change.Target {
	var seen *owner.Owner
	_ = json.Unmarshal(row.Owner, &seen) // only RecordOwner writes it
	return change.Target{
		Owner:  seen,
		Target: remote.Target{Ref: row.Ref, Key: row.Key, Name: row.Name, Platform: row.Platform, Kind: row.Kind},
		ID:     row.ID, Missing: row.Missing, Sensitive: row.Sensitive, Notes: row.Memo, Unfinished: int(row.Unfinished), Paused: row.Paused, Writing: row.Writing, WaitingFor: row.WaitingFor,
		Newest: watermark(row), Undoing: row.Undoing, Bulk: row.Bulk, KnownETag: row.KnownEtag, Unobserved: row.Unobserved, Images: row.Images, Managed: row.Managed,
	}
}

func watermark(row db.Target) remote.Watermark {
	if row.Newest == 0 {
		return remote.Watermark{}
	}
	return remote.Watermark{Modified: time.Unix(0, row.Newest), At: row.NewestAt}
}

// nanoseconds keeps the digits that a timestamp column would drop.
func nanoseconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func targetUnder(row db.Target, allPaused bool) change.Target {
	t := targetFrom(row)
	t.AllPaused = allPaused
	return t
}

func targetsFrom(rows []db.Target) []change.Target {
	targets := make([]change.Target, len(rows))
	for i, row := range rows {
		targets[i] = targetFrom(row)
	}
	return targets
}

// Target returns the target with that id.
func (s *Store) Target(ctx context.Context, id string) (change.Target, error) {
	row, err := s.q.GetTarget(ctx, id)
	return targetFrom(row), err
}

// TargetsNamed returns the targets with that short name, missing ones included.
func (s *Store) TargetsNamed(ctx context.Context, name string) ([]change.Target, error) {
	rows, err := s.q.TargetsNamed(ctx, strings.ToLower(name))
	return targetsFrom(rows), err
}

// A TargetQuery selects a page of targets, ordered by name.
type TargetQuery struct {
	// Search is a part of the reference, in any letter case.
	Search             string
	AfterName, AfterID string
	Limit              int32
	Reach              change.Reach
}

// Targets lists the targets that are not missing.
func (s *Store) Targets(ctx context.Context, query TargetQuery) ([]change.Target, error) {
	if err := memory.Charge(ctx, int(query.Limit)*targetBytes); err != nil {
		return nil, err
	}
	rows, err := s.q.ListTargets(ctx, db.ListTargetsParams{
		AfterName: query.AfterName, AfterID: query.AfterID, Search: strings.ToLower(query.Search), Reach: query.Reach.Targets, RowLimit: query.Limit})
	return targetsFrom(rows), err
}

// MarkPresent records that a target exists, and how the platform spells it.
func (s *Store) MarkPresent(ctx context.Context, t remote.Target) error {
	return s.q.MarkPresent(ctx, db.MarkPresentParams{ID: change.NewTarget(t).ID, Key: t.Key, Ref: t.Ref, Name: t.Name, Platform: t.Platform, Kind: t.Kind})
}

// MarkMissing records that a target does not exist. Its history stays.
func (s *Store) MarkMissing(ctx context.Context, id string) error {
	return errors.Join(s.q.MarkMissing(ctx, id), s.q.DropInventory(ctx, id))
}

// TargetsUnder returns the targets whose keys have a prefix, missing ones included, by key.
func (s *Store) TargetsUnder(ctx context.Context, keyPrefix string) (map[string]change.Target, error) {
	known := map[string]change.Target{}
	rows, err := s.q.TargetsUnder(ctx, keyPrefix)
	for _, row := range rows {
		known[row.Key] = targetFrom(row)
	}
	return known, err
}

// TargetsByID returns those of the targets that are stored.
func (s *Store) TargetsByID(ctx context.Context, ids []string) (map[string]change.Target, error) {
	if err := memory.Charge(ctx, len(ids)*targetBytes); err != nil {
		return nil, err
	}
	return targetsByID(ctx, s.q, ids)
}

func targetsByID(ctx context.Context, q *db.Queries, ids []string) (map[string]change.Target, error) {
	rows, err := q.TargetsByID(ctx, ids)
	targets := map[string]change.Target{}
	for _, row := range rows {
		targets[row.Target.ID] = targetUnder(row.Target, row.AllPaused)
	}
	return targets, err
}

// knowTargets stores those of the targets that are new.
func knowTargets(ctx context.Context, q *db.Queries, targets ...change.Target) error {
	var p db.KnowTargetsParams
	for _, t := range targets {
		p.Ids, p.Keys, p.Refs = append(p.Ids, t.ID), append(p.Keys, t.Key), append(p.Refs, t.Ref)
		p.Names, p.Platforms, p.Kinds = append(p.Names, t.Name), append(p.Platforms, t.Platform), append(p.Kinds, t.Kind)
	}
	return q.KnowTargets(ctx, p)
}

// FitSomeTarget reports, for each regular expression, whether it fits the reference of a target that exists.
func (s *Store) FitSomeTarget(ctx context.Context, expressions []string) ([]bool, error) {
	return s.q.FitSomeTarget(ctx, expressions)
}

// ClaimScan notes that this replica is scanning an area, unless any has been within the given time.
func (s *Store) ClaimScan(ctx context.Context, area string, unlessWithin time.Duration) (bool, error) {
	claimed, err := s.q.ClaimScan(ctx, area, unlessWithin.Seconds())
	return claimed > 0, err
}

// EndScan records how an area's scan went. One that has failed is left to whichever replica comes next, and its cause is said for a while.
func (s *Store) EndScan(ctx context.Context, area, failure string, sayFor time.Duration) error {
	if failure == "" {
		return s.q.PassScan(ctx, area)
	}
	return s.q.FailScan(ctx, area, failure, sayFor.Seconds())
}

// Scans returns why those that are failing do, and when one was last worked on, which is long ago if none has been.
func (s *Store) Scans(ctx context.Context) (failures []string, last time.Time, err error) {
	if failures, err = s.q.FailingScans(ctx); err == nil {
		last, err = s.q.LastScan(ctx)
	}
	return failures, last, err
}

// NamesNear returns, by reference, the names that a mistyped one could have been.
func (s *Store) NamesNear(ctx context.Context, name string) (map[string]string, error) {
	rows, err := s.q.NamesNear(ctx, strings.ToLower(name))
	names := map[string]string{}
	for _, row := range rows {
		names[row.Ref] = row.Name
	}
	return names, err
}
