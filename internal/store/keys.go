package store

import (
	"context"
	"fmt"

	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/store/keyring"
)

// A WrongKeyError means that the database was encrypted under a key that is not loaded.
type WrongKeyError struct{ KeyID string }

func (e *WrongKeyError) Error() string {
	return fmt.Sprintf("the database holds values encrypted under key %s, which is not loaded", e.KeyID)
}

// checkKeys fails unless everything that is stored can be opened.
func (s *Store) checkKeys(ctx context.Context) error {
	ids, err := s.q.KeysInUse(ctx)
	for _, id := range ids {
		if !s.ring.Has(id) {
			return &WrongKeyError{KeyID: id}
		}
	}
	return err
}

// wrappedKey returns the key of that name, which the first replica to ask makes.
func (s *Store) wrappedKey(ctx context.Context, name string) (key keyring.Key, err error) {
	fresh := keyring.NewKey()
	if err := s.q.InsertWrappedKey(ctx, name, s.ring.Current(), s.ring.Seal(name, fresh[:])); err != nil {
		return key, err
	}
	row, err := s.q.GetWrappedKey(ctx, name)
	if err != nil {
		return key, err
	}
	raw, err := s.ring.Open(row.KeyID, name, row.Ciphertext)
	copy(key[:], raw)
	return key, err
}

// Reencrypt moves everything that is stored under other keys to the current
// one, and returns how many rows that was. It works in small transactions, so
// servers can keep running and it can be stopped and run again.
func (s *Store) Reencrypt(ctx context.Context) (total int, err error) {
	ids, err := s.q.KeysInUse(ctx)
	for _, id := range ids {
		for moved := -1; id != s.ring.Current() && moved != 0 && err == nil; total += moved {
			err = s.transact(ctx, func(ctx context.Context, q *db.Queries) (err error) {
				moved, err = s.reencryptSome(ctx, q, id)
				return err
			})
		}
	}
	return total, err
}

func (s *Store) reencryptSome(ctx context.Context, q *db.Queries, keyID string) (int, error) {
	rows, err := q.LockValuesUnder(ctx, keyID)
	if err != nil {
		return 0, err
	}
	wrapped, err := q.LockWrappedKeysUnder(ctx, keyID)
	if err != nil {
		return 0, err
	}
	for _, row := range wrapped {
		rows = append(rows, db.StoredValue{ID: row.Name, Ciphertext: row.Ciphertext})
	}
	labels, ciphertexts := make([]string, len(rows)), make([][]byte, len(rows))
	for i, row := range rows {
		plaintext, err := s.ring.Open(keyID, row.ID, row.Ciphertext)
		if err != nil {
			return 0, err
		}
		labels[i], ciphertexts[i] = row.ID, s.ring.Seal(row.ID, plaintext)
	}
	return len(rows), q.ReplaceCiphertexts(ctx, s.ring.Current(), labels, ciphertexts)
}
