package store

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/oklog/ulid/v2"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// FillStart is when Fill's first change was made. They come a second apart.
var FillStart = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Fill adds finished changes number from to to, in the rows that Accept and the engine
// would leave, less the events of writes. It loads them in bulk, since that would take hours.
func (s *Store) Fill(ctx context.Context, from, to int) error {
	const targets, chunk = 1000, 10_000
	for ; from < to; from += chunk {
		var changes, terms, values [][]any
		var events []change.Event
		for n := from; n < from+chunk; n++ {
			ref := fmt.Sprintf("/subscriptions/s/resourceGroups/g%d/providers/Microsoft.App/containerApps/app%d", n%targets/10, n%targets)
			t := remote.Target{Ref: ref, Key: ref, Name: fmt.Sprint("app", n%targets)}
			if n < targets {
				if err := s.MarkPresent(ctx, t); err != nil {
					return err
				}
			}
			c, sealer := sampleChange(n, change.NewTarget(t)), s.newSealer(change.NewTarget(t).ID)
			request, outcome := must(sealer.seal(c.Request)), must(sealer.seal(c.Outcome))
			changes = append(changes, []any{c.ID, c.Target.ID, int64(n), c.Actor.ID, c.ID[4:], len(must(json.Marshal(c.Request))), request, string(c.State), outcome, c.FinishedAt})
			events = append(events, acceptedEvent(c, sealer), finishedEvent(c, sealer))
			for _, term := range termsOf(c.Request) {
				terms = append(terms, []any{term, c.ID})
			}
			for id, plaintext := range sealer.values {
				values = append(values, []any{id, s.ring.Current(), s.ring.Seal(id, plaintext), c.Target.ID, sealer.names[id]})
			}
		}
		must(s.pool.CopyFrom(ctx, pgx.Identifier{"changes"},
			[]string{"id", "target_id", "seq", "actor_id", "request_hash", "size", "request", "state", "outcome", "finished_at"}, pgx.CopyFromRows(changes)))
		must(s.pool.CopyFrom(ctx, pgx.Identifier{"change_terms"}, []string{"term", "change_id"}, pgx.CopyFromRows(terms)))
		must(s.pool.CopyFrom(ctx, pgx.Identifier{"stored_values"}, []string{"id", "key_id", "ciphertext", "target_id", "name"}, pgx.CopyFromRows(values)))
		if err := insertEvents(ctx, db.New(s.pool), events...); err != nil {
			return err
		}
		if err := s.PositionEvents(ctx); err != nil {
			return err
		}
	}
	_, err := s.pool.Exec(ctx, "VACUUM ANALYZE")
	return err
}

// sampleChange has one of 50 names, 20 actors and 500 teams, a ticket of its own, and fails one time in 97.
func sampleChange(n int, t change.Target) *change.Change {
	at, name := FillStart.Add(time.Duration(n)*time.Second), fmt.Sprint("VAR_", n%50)
	key, setting := workload.Key{Container: "app", Kind: workload.KindEnv, Name: name}, &workload.Setting{Name: name, Value: new(fmt.Sprint("value-", n))}
	c := &change.Change{ID: newID(changeIDPrefix, ulid.MustNewDefault(at)), Target: t, State: change.Succeeded, CreatedAt: at, FinishedAt: &at,
		Request: change.Request{Actor: change.Actor{ID: fmt.Sprint("token:user", n%20), Name: fmt.Sprint("user", n%20)}, Reason: fmt.Sprint("Release for team", n%500),
			Gate:   change.Gate{Enabled: true, TimeoutSeconds: 600, Rollback: true},
			Labels: map[string]string{"ticket": fmt.Sprint("T-", n)}, Operations: []workload.Operation{{Key: key, Set: setting}}},
		Outcome: change.Outcome{Edits: []workload.Edit{{Key: key, After: setting}}, Applied: true, Revision: t.Name + "--0000001"}}
	if n%97 == 0 {
		c.State = change.Failed
	}
	return c
}
