package store

import (
	"context"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// A storedSetting keeps enough beside the reference to show a setting whose value has been erased.
type storedSetting struct {
	change.ValueRef
	Name   string `json:"name"`
	Probe  bool   `json:"probe,omitzero"`
	Secret bool   `json:"secret,omitzero"`
}

// secretPrefix starts the name under which a secret's value is stored, and is in no variable's.
const secretPrefix = "=secret/"

// Fingerprint tells two values of one setting apart without revealing either.
// It differs between targets and between names, so that the right to set one
// variable gives no way to test guesses at another.
func (s *Store) Fingerprint(targetID string, setting workload.Setting) string {
	if setting.Erased != nil {
		return setting.Erased.Fingerprint
	}
	return s.hashKey.Hash("fingerprint", []byte(targetID), setting.Canonical())
}

// ETag is a keyed hash of a target's variables and probes, and of nothing else.
func (s *Store) ETag(targetID string, w workload.Workload) string {
	parts := [][]byte{[]byte(targetID)}
	for _, c := range w.Containers {
		parts = append(parts, []byte(c.Name))
		for _, setting := range c.Env {
			parts = append(parts, setting.Canonical())
		}
		for _, name := range workload.ProbeNames {
			if probe := w.Get(workload.Key{Container: c.Name, Kind: workload.KindProbe, Name: name}); probe != nil {
				parts = append(parts, probe.Canonical())
			}
		}
	}
	return s.hashKey.Hash("etag", parts...)
}

// Digest is the ETag with the names of the target's secrets, and so covers all that is recorded of it.
func (s *Store) Digest(targetID string, w workload.Workload) string {
	if w.Secrets == nil {
		return s.ETag(targetID, w)
	}
	parts := [][]byte{[]byte(s.ETag(targetID, w))}
	for _, secret := range w.Secrets {
		parts = append(parts, []byte(secret.Name))
	}
	return s.hashKey.Hash("secrets", parts...)
}

// A sealer turns documents of one target into JSON that holds no value, and
// gathers the values for saving.
type sealer struct {
	store    *Store
	targetID string
	// changeID is the change whose documents these are, if any.
	changeID string
	values   map[string][]byte
	names    map[string]string
}

func (s *Store) newSealer(targetID string) *sealer {
	return &sealer{store: s, targetID: targetID, values: map[string][]byte{}, names: map[string]string{}}
}

// of turns the sealer to a change's documents.
func (s *sealer) of(changeID string) *sealer {
	s.changeID = changeID
	return s
}

func (s *sealer) ref(setting *workload.Setting) *change.ValueRef {
	if setting == nil {
		return nil
	}
	if setting.Erased != nil {
		return (*change.ValueRef)(setting.Erased)
	}
	plaintext := setting.JSON()
	if setting.Secret != nil && setting.Secret.Value != nil { // no two changes share a copy, or when it is erased would tell that they are equal
		id := s.store.hashKey.Hash("secret", []byte(s.targetID), []byte(s.changeID), plaintext)
		s.values[id], s.names[id] = plaintext, secretPrefix+setting.Name
		return &change.ValueRef{Ref: id}
	}
	id := s.store.hashKey.Hash("value", []byte(s.targetID), plaintext)
	s.values[id], s.names[id] = plaintext, setting.Name
	return &change.ValueRef{Ref: id, Fingerprint: s.store.Fingerprint(s.targetID, *setting)}
}

// seal marshals doc with every workload.Setting in it, however deep, replaced by a ValueRef.
func (s *sealer) seal(doc any) ([]byte, error) {
	return json.Marshal(doc, json.WithMarshalers(json.MarshalToFunc(func(enc *jsontext.Encoder, setting *workload.Setting) error {
		return json.MarshalEncode(enc, storedSetting{*s.ref(setting), setting.Name, setting.Probe != nil, setting.Secret != nil})
	})))
}

func (s *sealer) save(ctx context.Context, q *db.Queries) error {
	if len(s.values) == 0 {
		return nil
	}
	return q.InsertValues(ctx, s.encrypted())
}

func (s *sealer) encrypted() db.InsertValuesParams {
	ids := slices.Collect(maps.Keys(s.values))
	params := db.InsertValuesParams{Ids: ids, KeyID: s.store.ring.Current(), TargetID: s.targetID}
	for _, id := range ids {
		params.Ciphertexts, params.Names = append(params.Ciphertexts, s.store.ring.Seal(id, s.values[id])), append(params.Names, s.names[id])
	}
	return params
}

// size returns how many bytes of values have been gathered.
func (s *sealer) size() (bytes int) {
	for _, plaintext := range s.values {
		bytes += len(plaintext)
	}
	return bytes
}
