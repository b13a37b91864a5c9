package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// A ValueRef stands for a setting wherever one would be stored in clear.
type ValueRef struct {
	Ref         string `json:"ref"`
	Fingerprint string `json:"fingerprint"`
}

// Fingerprint tells two values of one setting apart without revealing either.
// It differs between targets and between names, so that the right to set one
// variable gives no way to test guesses at another.
func (s *Store) Fingerprint(targetID string, setting workload.Setting) string {
	return s.hashKey.Hash("fingerprint", []byte(targetID), setting.Canonical())
}

// Recall returns what an adapter needs to read and add to a target's memo.
func (s *Store) Recall(targetID string, memo platform.Memo) platform.Recall {
	return platform.Recall{Memo: memo, Fingerprint: func(setting workload.Setting) string { return s.Fingerprint(targetID, setting) }}
}

// ETag is a keyed hash of a target's variables and probes, and of nothing else.
func (s *Store) ETag(targetID string, w workload.Workload) string {
	parts := [][]byte{[]byte(targetID)}
	for _, c := range w.Containers {
		parts = append(parts, []byte(c.Name))
		for _, setting := range c.Env {
			parts = append(parts, setting.Canonical())
		}
		for _, name := range []string{workload.Liveness, workload.Readiness, workload.Startup} {
			if probe := w.Get(workload.Key{Container: c.Name, Kind: workload.KindProbe, Name: name}); probe != nil {
				parts = append(parts, probe.Canonical())
			}
		}
	}
	return s.hashKey.Hash("etag", parts...)
}

// Matches reports whether w meets an If-Match condition. An empty one is always met.
func (s *Store) Matches(ifMatch []string, targetID string, w workload.Workload) bool {
	return len(ifMatch) == 0 || slices.Contains(ifMatch, s.ETag(targetID, w))
}

// A sealer turns documents of one target into JSON that holds no value, and
// gathers the values for saving.
type sealer struct {
	store    *Store
	targetID string
	values   map[string][]byte
}

func (s *Store) newSealer(targetID string) *sealer {
	return &sealer{store: s, targetID: targetID, values: map[string][]byte{}}
}

func (s *sealer) ref(setting *workload.Setting) *ValueRef {
	if setting == nil {
		return nil
	}
	plaintext := setting.JSON()
	id := s.store.hashKey.Hash("value", []byte(s.targetID), plaintext)
	s.values[id] = plaintext
	return &ValueRef{Ref: id, Fingerprint: s.store.Fingerprint(s.targetID, *setting)}
}

// seal marshals doc with every workload.Setting in it, however deep, replaced by a ValueRef.
func (s *sealer) seal(doc any) ([]byte, error) {
	return json.Marshal(doc, json.WithMarshalers(json.MarshalToFunc(func(enc *jsontext.Encoder, setting *workload.Setting) error {
		return json.MarshalEncode(enc, s.ref(setting))
	})))
}

func (s *sealer) save(ctx context.Context, q *db.Queries) error {
	if len(s.values) == 0 {
		return nil
	}
	ids := slices.Collect(maps.Keys(s.values))
	ciphertexts := make([][]byte, len(ids))
	for i, id := range ids {
		ciphertexts[i] = s.store.ring.Seal(id, s.values[id])
	}
	return q.InsertValues(ctx, ids, s.store.ring.Current(), ciphertexts)
}

// A sealed document and where to put it once opened.
type sealed struct {
	json []byte
	into any
}

// unseal opens documents with one query: a first pass gathers the references,
// and a second fills them in.
func (s *Store) unseal(ctx context.Context, q *db.Queries, docs []sealed) error {
	pass := func(fill func(ref string, into *workload.Setting) error) error {
		hook := json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, into *workload.Setting) error {
			var value ValueRef
			if err := json.UnmarshalDecode(dec, &value); err != nil {
				return err
			}
			return fill(value.Ref, into)
		}))
		for _, doc := range docs {
			if err := json.Unmarshal(doc.json, doc.into, hook); err != nil {
				return err
			}
		}
		return nil
	}
	plaintexts := map[string][]byte{}
	if err := pass(func(ref string, _ *workload.Setting) error { plaintexts[ref] = nil; return nil }); err != nil || len(plaintexts) == 0 {
		return err
	}
	rows, err := q.GetValues(ctx, slices.Collect(maps.Keys(plaintexts)))
	if err != nil {
		return err
	}
	for _, row := range rows {
		if plaintexts[row.ID], err = s.ring.Open(row.KeyID, row.ID, row.Ciphertext); err != nil {
			return err
		}
	}
	return pass(func(ref string, into *workload.Setting) error {
		if plaintexts[ref] == nil {
			return fmt.Errorf("stored value %s is missing", ref)
		}
		return json.Unmarshal(plaintexts[ref], into)
	})
}
