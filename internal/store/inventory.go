package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/version"
	"github.com/amend/amend/internal/workload"
)

const inventoryPrefix = "inventory:"

// An entry is what is searched of one target. It is only a copy, which any scan makes again.
type entry struct {
	Workload workload.Workload `json:"workload"`
	IsSite   bool              `json:"isSite,omitzero"`
	Tags     map[string]string `json:"tags,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Uses     []remote.Use      `json:"uses,omitempty"`
	// Guessed marks the variables that look like secrets, which takes too long to work out in a search.
	Guessed secret.SensitiveNames `json:"guessed,omitempty"`
}

func entryOf(state remote.State) entry {
	return entry{Workload: state.Workload.WithUnreadSecrets(), IsSite: state.Workload.IsSite, Tags: state.Tags, Labels: state.Labels, Uses: state.Uses}
}

// digestOf differs between releases, since each may guess differently.
func (s *Store) digestOf(e entry) string {
	text, _ := json.Marshal(e, json.Deterministic(true)) // saving it meets any error again
	return s.hashKey.Hash("inventory", []byte(version.String()), text)
}

func (s *Store) saveEntry(ctx context.Context, q *db.Queries, targetID string, state remote.State, seenAt time.Time) error {
	e := entryOf(state)
	digest := s.digestOf(e)
	for key, v := range e.Workload.Variables {
		if secret.SensitiveNames(nil).Hides(v) {
			e.Guessed = append(e.Guessed, secret.Mark(key.Kind, key.Name))
		}
	}
	plaintext, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return q.SaveInventory(ctx, db.SaveInventoryParams{TargetID: targetID, Digest: digest, SeenAt: seenAt,
		KeyID: s.ring.Current(), Ciphertext: s.ring.Seal(inventoryPrefix+targetID, plaintext)})
}

// Stock records that targets were in some states at a time. One that has only its name stands for the state that is stored, and is returned if there is none.
func (s *Store) Stock(ctx context.Context, states []remote.State, seenAt time.Time) (unstocked []remote.Target, _ error) {
	if len(states) == 0 {
		return nil, nil
	}
	ids, digests := make([]string, len(states)), make([]string, len(states))
	for i, state := range states {
		if ids[i] = change.NewTarget(state.Target).ID; state.Workload.Name != "" {
			digests[i] = s.digestOf(entryOf(state))
		}
	}
	confirmed, err := s.q.ConfirmInventory(ctx, seenAt, ids, digests)
	for i := 0; i < len(states) && err == nil; i++ {
		if slices.Contains(confirmed, ids[i]) {
			continue
		} else if digests[i] == "" {
			unstocked = append(unstocked, states[i].Target)
		} else {
			err = s.saveEntry(ctx, s.q, ids[i], states[i], seenAt)
		}
	}
	return unstocked, err
}

// A Known is a target with its last known state. SeenAt is zero if it has none.
type Known struct {
	Target change.Target
	State  remote.State
	SeenAt time.Time
	// Masked has the marks of the variables that were masked then, or have been marked since.
	Masked secret.SensitiveNames
	// Size is that of the state, in bytes.
	Size int
}

// ErrEnough ends a visit to the inventory early.
var ErrEnough = errors.New("no more are wanted")

// Inventory visits the targets of a scope in order of name, from after one. It holds only some at a time.
func (s *Store) Inventory(ctx context.Context, scope Scope, afterName, afterID string, visit func(Known) error) error {
	params := db.ListInventoryParams{AfterName: afterName, AfterID: afterID, ID: scope.TargetID, Reach: scope.Reach.Targets, Pattern: scope.Pattern, MaxBytes: maxLoadBytes}
	defer memory.Mark(ctx)()
	if err := memory.Charge(ctx, maxLoadBytes*heldCopies); err != nil {
		return err
	}
	for {
		rows, err := s.q.ListInventory(ctx, params)
		for i := 0; i < len(rows) && err == nil; i++ {
			var known Known
			if known, err = s.openEntry(rows[i]); err == nil {
				params.AfterName, params.AfterID, err = rows[i].Name, rows[i].ID, visit(known)
			}
		}
		if err != nil || len(rows) == 0 || scope.TargetID != "" {
			return err
		}
	}
}

func (s *Store) openEntry(row db.ListInventoryRow) (Known, error) {
	t := remote.Target{Ref: row.Ref, Key: row.Key, Name: row.Name, Platform: row.Platform, Kind: row.Kind}
	known := Known{Target: change.Target{Target: t, ID: row.ID, Sensitive: row.Sensitive}}
	if row.SeenAt == nil || row.KeyID == nil {
		return known, nil
	}
	var e entry
	plaintext, err := s.ring.Open(*row.KeyID, inventoryPrefix+row.ID, row.Ciphertext)
	if err == nil {
		err = json.Unmarshal(plaintext, &e)
	}
	e.Workload.IsSite = e.IsSite
	known.State, known.SeenAt = remote.State{Target: t, Workload: e.Workload, Tags: e.Tags, Labels: e.Labels, Uses: e.Uses}, row.SeenAt.UTC()
	known.Masked, known.Size = slices.Concat(e.Guessed, row.Sensitive), len(plaintext)
	return known, err
}
