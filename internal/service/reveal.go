package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

// A RevealRequest asks for one variable or probe unmasked.
type RevealRequest struct {
	Target string
	Key    workload.Key
	// ProposedBy, if set, is a change or a rollout that awaits approval, whose value is wanted in place of the live one.
	ProposedBy string
	Reason     string
}

// Reveal returns a variable or a probe unmasked, once that has been logged.
func (s *Service) Reveal(ctx context.Context, by *access.Caller, req RevealRequest) (*workload.Setting, error) {
	t, err := s.Target(ctx, by, req.Target)
	if err != nil {
		return nil, err
	}
	if req.Key.Kind == workload.KindSecret || req.Key.Kind == workload.KindRestart || t.Kind == s.Describe(t).SecretKind {
		return nil, s.forbid(ctx, by, &t, "Amend reveals only variables and probes, and never a secret")
	} else if !by.Has(access.Reveal, t.Ref, req.Key) {
		return nil, s.forbid(ctx, by, &t, "%s does not have the right to reveal this", by.Actor.Name)
	}
	find := s.liveSetting
	if req.ProposedBy != "" {
		find = s.proposedSetting
	}
	key, setting, err := find(ctx, by, t, req)
	if err != nil {
		return nil, err
	}
	event := t.Event(change.EventRevealed)
	event.Actor, event.Operations, event.ProposedBy = &by.Actor, []change.EventEdit{{Key: key}}, req.ProposedBy
	event.Reason = secret.ScrubNote(req.Reason, secret.SensitiveNames{secret.Mark(key.Kind, key.Name)}.Texts(setting))
	return setting, s.store.Record(ctx, event)
}

func (s *Service) liveSetting(ctx context.Context, _ *access.Caller, t change.Target, req RevealRequest) (workload.Key, *workload.Setting, error) {
	_, live, err := s.read(ctx, t)
	if err != nil {
		return req.Key, nil, err
	}
	// Trying to remove it finds the container as a change would.
	result, refusal := workload.Apply(live.State().Workload, []workload.Operation{{Key: req.Key}})
	if refusal != nil {
		return req.Key, nil, InvalidFields(refusal.Code, FieldError{Pointer: "/container", Detail: refusal.Detail})
	}
	step := result.Steps[0]
	if step.Old() == nil {
		err = &Error{Kind: NotFound, Code: "setting_not_found", Detail: step.Key.String() + " does not exist"}
	}
	return step.Key, step.Old(), err
}

func (s *Service) proposedSetting(ctx context.Context, by *access.Caller, t change.Target, req RevealRequest) (workload.Key, *workload.Setting, error) {
	steps, err := s.proposed(ctx, by, t, req.ProposedBy)
	steps = slices.DeleteFunc(steps, func(e workload.Edit) bool {
		return e.After == nil || e.After.Erased != nil || e.Key != workload.Key{Container: cmp.Or(req.Key.Container, e.Key.Container), Kind: req.Key.Kind, Name: req.Key.Name}
	})
	switch {
	case err != nil:
		return req.Key, nil, err
	case len(steps) == 0:
		return req.Key, nil, &Error{Kind: NotFound, Code: "setting_not_found", Detail: "nothing with that id awaits approval to set " + req.Key.String() + " on this target"}
	case len(steps) > 1:
		return req.Key, nil, InvalidFields("container_required", FieldError{Pointer: "/container", Detail: "it is set in several containers; name one"})
	}
	return steps[0].Key, steps[0].After, nil
}
