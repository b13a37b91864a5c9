package store

import (
	"context"
	"math"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store/db"
)

// Evidence is kept as a value is, so that it is encrypted, rotated and expired in the same way. No variable can have its name.
const evidenceName = "=evidence"

func evidenceID(changeID string) string { return "evidence-" + changeID }

// SaveEvidence keeps a workload's own words with changes of its target, in place of any that they had.
func (s *Store) SaveEvidence(ctx context.Context, targetID string, changeIDs []string, evidence []remote.Evidence) error {
	plaintext, err := json.Marshal(evidence)
	if err != nil {
		return err
	}
	values := s.newSealer(targetID)
	for _, id := range changeIDs {
		values.values[evidenceID(id)], values.names[evidenceID(id)] = plaintext, evidenceName
	}
	return s.q.ReplaceValues(ctx, db.ReplaceValuesParams(values.encrypted()))
}

// Evidence returns what is kept with a change, which may be nothing.
func (s *Store) Evidence(ctx context.Context, changeID string) (evidence []remote.Evidence, _ error) {
	rows, err := s.q.GetValues(ctx, math.MaxInt32, []string{evidenceID(changeID)})
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	plaintext, err := s.ring.Open(rows[0].KeyID, rows[0].ID, rows[0].Ciphertext)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(plaintext, &evidence)
	return evidence, err
}

// EraseEvidence deletes what is kept with a change, and returns 1 if there was any.
func (s *Store) EraseEvidence(ctx context.Context, c *change.Change, by change.Actor) (erased int, err error) {
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		event := c.Event(change.EventErased).By(by, "")
		event.Erased, err = q.EraseValues(ctx, db.EraseValuesParams{TargetID: c.Target.ID, Names: []string{evidenceName}, Ids: []string{evidenceID(c.ID)}})
		if erased = len(event.Erased); err != nil || erased == 0 {
			return err
		}
		return insertEvents(ctx, q, event)
	})
	return erased, err
}
