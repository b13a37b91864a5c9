package store

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// A Declaration says that a Terraform resource owns a target, or the Helm release that owner.Release names.
type Declaration struct {
	Key, Ref string
	owner.Resource
}

func declarationFrom(row db.TerraformOwner) Declaration {
	return Declaration{Key: row.Key, Ref: row.Ref, Resource: owner.Resource{Type: row.Type, Address: row.Address, State: row.State}}
}

// TerraformOwners returns the resource that owns each workload, or nil.
func (s *Store) TerraformOwners(ctx context.Context, states ...remote.State) ([]*owner.Resource, error) {
	keys, owners := make([]string, len(states)), make([]*owner.Resource, len(states))
	for i, state := range states {
		keys[i] = state.Owner.DeclaredAs(state.Target.Key)
	}
	resources, err := declared(ctx, s.q, keys...)
	for i, key := range keys {
		owners[i] = resources[key]
	}
	return owners, err
}

// ReviewInput returns what an adapter needs to review a change to a target. Its owner may be nil.
func (s *Store) ReviewInput(t change.Target, terraform *owner.Resource) remote.ReviewInput {
	return remote.ReviewInput{Notes: t.Notes, Terraform: terraform, Fingerprint: func(setting workload.Setting) string { return s.Fingerprint(t.ID, setting) }}
}

func declared(ctx context.Context, q *db.Queries, keys ...string) (map[string]*owner.Resource, error) {
	rows, err := q.TerraformOwners(ctx, keys)
	resources := map[string]*owner.Resource{}
	for _, row := range rows {
		resources[row.Key] = new(declarationFrom(row).Resource)
	}
	return resources, err
}

// Declarations returns what was recorded from a named state.
func (s *Store) Declarations(ctx context.Context, state string) (found []Declaration, err error) {
	rows, err := s.q.TerraformOwnersInState(ctx, state)
	for _, row := range rows {
		found = append(found, declarationFrom(row))
	}
	return found, err
}

// Declare records declarations from one state, each with its own key, and forgets
// others. What changes is logged. It returns how many were forgotten.
func (s *Store) Declare(ctx context.Context, by change.Actor, state string, record []Declaration, forget []string) (forgotten int, err error) {
	params := db.SetTerraformOwnersParams{State: state}
	// In order of key, so that two pipelines lock rows in the same order.
	for _, d := range slices.SortedFunc(slices.Values(record), func(a, b Declaration) int { return strings.Compare(a.Key, b.Key) }) {
		params.Keys, params.Refs = append(params.Keys, d.Key), append(params.Refs, d.Ref)
		params.Types, params.Addresses = append(params.Types, d.Type), append(params.Addresses, d.Address)
	}
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		var events []change.Event
		log := func(eventType string, rows []db.TerraformOwner) {
			for _, row := range rows {
				t := change.NewTarget(remote.Target{Key: row.Key, Ref: row.Ref, Name: path.Base(row.Ref)})
				events = append(events, t.Event(eventType).By(by, row.Address))
			}
		}
		set, err := q.SetTerraformOwners(ctx, params)
		if err != nil {
			return err
		}
		gone, err := q.ForgetTerraformOwners(ctx, forget)
		if err != nil {
			return err
		}
		log(change.EventOwnerRecorded, set)
		log(change.EventOwnerForgotten, gone)
		forgotten = len(gone)
		return insertEvents(ctx, q, events...)
	})
	return forgotten, err
}

// noteManaged keeps track of what Amend's own provider has set.
func noteManaged(ctx context.Context, q *db.Queries, c *change.Change) error {
	if c.State != change.Succeeded || !c.IsTerraforms() || c.Reverts != "" {
		return nil
	}
	var added, removed []string
	for _, op := range c.Operations {
		if op.Set == nil {
			removed = append(removed, op.Key.Path())
		} else {
			added = append(added, op.Key.Path())
		}
	}
	return q.SetManaged(ctx, removed, added, c.Target.ID)
}
