package service

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// knownTo returns the operations whose values the caller sent or may reveal. Only
// those can be masked in its text: masking any other would confirm a guess at it.
func knownTo(by *access.Caller, ref string, ops []workload.Operation, sent bool) []workload.Operation {
	return slices.DeleteFunc(slices.Clone(ops), func(op workload.Operation) bool {
		return (!sent || op.Undoes) && (op.Key.Kind == workload.KindSecret || !by.Has(access.Reveal, ref, op.Key))
	})
}

// secretsIn returns the secrets among the operations' values that any of the notes quotes, as when a pipeline repeats its command line.
func (s *Service) secretsIn(ctx context.Context, t change.Target, ops []workload.Operation, notes ...string) (secrets []string, _ error) {
	notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	var quoted []*workload.Setting
	for _, op := range ops {
		for _, setting := range []*workload.Setting{op.Set, op.Old, cmp.Or(op.Expect, &workload.Expect{}).Setting} {
			texts := secret.SensitiveNames{secret.Mark(op.Key.Kind, op.Key.Name)}.Texts(setting)
			if len(notes) > 0 && secret.Quotes(notes, texts) {
				quoted = append(quoted, setting)
			}
		}
	}
	if len(quoted) == 0 { // only otherwise is it worth fetching the target's marks
		return nil, nil
	}
	stored, err := s.store.Target(ctx, t.ID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	marks := stored.Sensitive.With(ops)
	for _, setting := range quoted {
		secrets = append(secrets, marks.Texts(setting)...)
	}
	return secrets, nil
}

// replacedTexts returns what operations look for in values and put there. From someone who may reveal, any of it could be a part of a secret.
func replacedTexts(ops []workload.Operation) (texts []string) {
	for _, op := range ops {
		if op.Key.Kind == workload.KindReplace {
			texts = append(texts, *op.Old.Value, *op.Set.Value)
		}
	}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// notesOf returns all the free text of a request.
func notesOf(r change.Request) []string {
	return slices.Concat([]string{r.Reason, r.Actor.OnBehalfOf}, slices.Collect(maps.Keys(r.Labels)), slices.Collect(maps.Values(r.Labels)))
}

// scrubNotes masks secrets in all of it.
func scrubNotes(r *change.Request, secrets []string) {
	r.Reason, r.Actor.OnBehalfOf = secret.ScrubNote(r.Reason, secrets), secret.ScrubNote(r.Actor.OnBehalfOf, secrets)
	labels := maps.Clone(r.Labels)
	clear(labels)
	for _, name := range slices.Sorted(maps.Keys(r.Labels)) {
		labels[secret.ScrubNote(name, secrets)] = secret.ScrubNote(r.Labels[name], secrets)
	}
	r.Labels = labels
}

// storedKey returns an idempotency key as it is kept, which is as a hash if it quotes a secret that is sent with it.
func (s *Service) storedKey(key string, ops []workload.Operation) string {
	sent := slices.DeleteFunc(slices.Clone(ops), func(op workload.Operation) bool { return op.Undoes })
	if key != "" && secret.Quotes([]string{key}, secret.SensitiveNames{}.With(sent).Among(workload.Workload{}, sent, nil)) {
		return s.store.HashOfKey(key)
	}
	return key
}
