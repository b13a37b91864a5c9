package store

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// A sealed document and where to put it once opened.
type sealed struct {
	json []byte
	into any
	// madeAt, unless zero, keeps values that were erased after it erased.
	madeAt time.Time
}

const (
	// heldCopies covers a document or a value that has been loaded, and what is made of it for a write or a reply.
	heldCopies = 3
	// Values of up to unchargedBytes in all are fetched before they are charged for.
	unchargedBytes = 64 << 10
)

// decode fills documents in, with each setting as fill makes it.
func decode(docs []sealed, fill func(doc sealed, stored storedSetting) workload.Setting) error {
	for _, doc := range docs {
		hook := json.UnmarshalFromFunc(func(dec *jsontext.Decoder, into *workload.Setting) error {
			var stored storedSetting
			err := json.UnmarshalDecode(dec, &stored)
			*into = fill(doc, stored)
			return err
		})
		if err := json.Unmarshal(doc.json, doc.into, json.WithUnmarshalers(hook)); err != nil {
			return err
		}
	}
	return nil
}

// withoutValue returns the setting as it is once its value has been erased.
func (s storedSetting) withoutValue() workload.Setting {
	setting := workload.Setting{Name: s.Name, Erased: (*workload.Erased)(&s.ValueRef)}
	if s.Probe {
		setting.Probe = &workload.Probe{}
	} else if s.Secret {
		setting.Secret = &workload.Secret{}
	}
	return setting
}

// outline fills documents in as if every value had been erased, and returns how often each is used.
func outline(ctx context.Context, docs []sealed) (uses map[string]int, _ error) {
	uses, size := map[string]int{}, 0
	for _, doc := range docs {
		size += len(doc.json)
	}
	if err := memory.Charge(ctx, size*heldCopies); err != nil {
		return nil, err
	}
	return uses, decode(docs, func(_ sealed, stored storedSetting) workload.Setting {
		uses[stored.Ref]++
		return stored.withoutValue()
	})
}

// unseal fills documents in with their values. Settings that are the same share one.
func (s *Store) unseal(ctx context.Context, q *db.Queries, docs []sealed) error {
	uses, err := outline(ctx, docs)
	if err != nil || len(uses) == 0 {
		return err
	}
	values, err := s.openValues(ctx, q, uses)
	if err != nil {
		return err
	}
	return decode(docs, func(doc sealed, stored storedSetting) workload.Setting {
		if value, ok := values[stored.Ref]; ok && (doc.madeAt.IsZero() || doc.madeAt.After(value.erasedAt)) {
			return value.setting
		}
		return stored.withoutValue()
	})
}

type openValue struct {
	setting workload.Setting
	// erasedAt is when an earlier copy was.
	erasedAt time.Time
}

func (s *Store) openValues(ctx context.Context, q *db.Queries, uses map[string]int) (map[string]openValue, error) {
	ids := slices.Collect(maps.Keys(uses))
	rows, err := q.GetValues(ctx, unchargedBytes, ids)
	size := 0
	for _, row := range rows {
		size += int(row.Size) * uses[row.ID]
	}
	if err == nil {
		err = memory.Charge(ctx, size*heldCopies)
	}
	if err == nil && len(rows) > 0 && rows[0].Ciphertext == nil {
		rows, err = q.GetValues(ctx, math.MaxInt32, ids)
	}
	values := map[string]openValue{}
	for i := 0; i < len(rows) && err == nil; i++ {
		values[rows[i].ID], err = s.openValue(ctx, rows[i], uses[rows[i].ID])
	}
	return values, err
}

func (s *Store) openValue(ctx context.Context, row db.GetValuesRow, uses int) (value openValue, _ error) {
	plaintext, err := s.ring.Open(row.KeyID, row.ID, row.Ciphertext)
	if err == nil {
		err = memory.Charge(ctx, uses*heldCopies*memory.Escaping(plaintext))
	}
	if err != nil {
		return value, err
	}
	value.erasedAt = *cmp.Or(row.ErasedAt, &time.Time{})
	err = json.Unmarshal(plaintext, &value.setting)
	return value, err
}
