package store

import (
	"context"

	"github.com/amend/amend/internal/remote"
)

// SwapBudget stores a budget's state unless the stored version is another, and returns what is then stored.
func (s *Store) SwapBudget(ctx context.Context, name string, version int64, state []byte) (shared remote.SharedBudget, err error) {
	row, err := s.q.SwapBudget(ctx, name, version, state)
	shared = remote.SharedBudget{Swapped: row.Swapped, Version: row.Version, State: row.State, Now: row.Now}
	if row.Swapped {
		shared.Version, shared.State = version+1, state
	}
	return shared, err
}
