package store

import (
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/owner"
)

// A Summary is a target with what last happened to it.
type Summary struct {
	// Target's owner includes Terraform.
	change.Target
	// LastChange lacks its values and may be nil, and DriftedAt is zero if it has never been edited from outside.
	LastChange *change.Change
	DriftedAt  time.Time
}

// RecordOwner records what deploys a target, if that is news.
func (s *Store) RecordOwner(ctx context.Context, t change.Target, seen *owner.Owner) error {
	if seen != nil {
		seen = &owner.Owner{Tool: seen.Tool, Name: seen.Name}
	}
	now, _ := json.Marshal(seen) // it holds only text
	if was, _ := json.Marshal(t.Owner); slices.Equal(now, was) {
		return nil
	}
	return s.q.SetOwner(ctx, t.ID, now)
}

// Summaries returns a Summary for each target, in order.
func (s *Store) Summaries(ctx context.Context, targets []change.Target) ([]Summary, error) {
	summaries, ids, keys := make([]Summary, len(targets)), make([]string, len(targets)), make([]string, len(targets))
	for i, t := range targets {
		summaries[i].Target, ids[i], keys[i] = t, t.ID, t.Owner.DeclaredAs(t.Key)
	}
	rows, err := s.q.LatestActivity(ctx, ids)
	if err != nil {
		return summaries, err
	}
	var changeIDs []string
	for _, row := range rows {
		changeIDs = append(changeIDs, row.ChangeID)
	}
	changes, err := s.outlinesByID(ctx, changeIDs)
	if err != nil {
		return summaries, err
	}
	resources, err := declared(ctx, s.q, keys...)
	for _, row := range rows {
		i := slices.Index(ids, row.ID)
		summaries[i].LastChange, summaries[i].DriftedAt, summaries[i].Owner = changes[row.ChangeID], row.DriftedAt, targets[i].Owner.Under(resources[keys[i]])
	}
	return summaries, err
}
