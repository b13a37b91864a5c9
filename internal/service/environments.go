package service

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// A Comparison asks for environments side by side.
type Comparison struct {
	// Each of Environments is a value of the tag or label By, or a pattern of targets if it has a *.
	Environments []string
	By           string
	// Name, if given, is the one pairing that is wanted, and After the last of the page before.
	Name, After string
	Limit       int
}

// A Pairing is the targets that have one name, with a place for each environment.
type Pairing struct {
	Name    string
	Targets []*change.Target
	// Marks are those of all its targets, since a value that is masked in one environment is likely a secret in the others.
	Marks  secret.SensitiveNames
	Rows   []workload.Row
	Oldest time.Time
}

// CompareEnvironments returns a page of pairings in order of name, from the last known states, and whether there are more.
func (s *Service) CompareEnvironments(ctx context.Context, by *access.Caller, c Comparison) (page []Pairing, more bool, _ error) {
	paired, err := s.pair(ctx, by, c)
	if err != nil {
		return nil, false, err
	}
	bytes := 0
	for _, name := range slices.Sorted(maps.Keys(paired)) {
		if name <= c.After || c.Name != "" && name != c.Name {
			continue
		} else if len(page) == c.Limit || bytes > maxFoundBytes {
			return page, true, nil
		}
		p, workloads, size := Pairing{Name: name, Targets: paired[name]}, make([]*workload.Workload, len(c.Environments)), 0
		for i, t := range p.Targets {
			if t != nil && err == nil {
				err = s.visitKnown(ctx, by, t.ID, Place{}, func(known store.Known) error {
					if p.Oldest.IsZero() || known.SeenAt.Before(p.Oldest) {
						p.Oldest = known.SeenAt
					}
					known.State.Workload.Secrets = nil
					workloads[i], p.Marks, size = &known.State.Workload, append(p.Marks, known.Masked...), size+known.Size
					return store.ErrEnough
				})
			}
		}
		if err == nil {
			err = memory.Keep(ctx, 6*size)
		}
		if err != nil {
			return nil, false, err
		}
		p.Rows = workload.SideBySide(workloads, p.Marks.Hides)
		page, bytes = append(page, p), bytes+size
	}
	return page, false, nil
}

// pair finds each environment's targets. Where two of one environment have the same name, nothing is guessed: each stands alone, under its reference.
func (s *Service) pair(ctx context.Context, by *access.Caller, c Comparison) (map[string][]*change.Target, error) {
	candidates := map[string][][]*change.Target{}
	patterns, found := make([]access.TargetPattern, len(c.Environments)), make([]bool, len(c.Environments))
	for i, environment := range c.Environments {
		if err := patterns[i].UnmarshalText([]byte(environment)); err != nil || len(environment) > maxPatternBytes {
			return nil, &Error{Kind: Invalid, Code: "invalid_target", Detail: "the pattern is too long"}
		}
	}
	err := s.visitKnown(ctx, by, "", Place{}, func(known store.Known) (err error) {
		t, d := known.Target, s.Describe(known.Target)
		value, _ := known.State.TagOrLabel(c.By)
		for i, environment := range c.Environments {
			fits := strings.Contains(environment, "*") && (patterns[i].Match(t.Ref) || patterns[i].Match(t.Name))
			if known.SeenAt.IsZero() || t.Kind == d.SecretKind || value != environment && !fits {
				continue
			}
			name := workload.Stem(t.Name, c.Environments)
			if slices.Contains(d.Shared, t.Kind) {
				name += " (" + t.Kind + ")"
			}
			if found[i] = true; candidates[name] == nil {
				candidates[name] = make([][]*change.Target, len(c.Environments))
			}
			candidates[name][i], err = append(candidates[name][i], &t), memory.Keep(ctx, 1000)
		}
		return err
	})
	if i := slices.Index(found, false); err != nil {
		return nil, err
	} else if i >= 0 {
		return nil, &Error{Kind: NotFound, Code: "no_targets", Detail: "no known target is in " + workload.List(c.Environments[i:i+1]) +
			"; an environment is a value of the tag or label " + workload.List([]string{c.By}) + ", or a pattern of targets with a *"}
	}
	paired := map[string][]*change.Target{}
	for stem, environments := range candidates {
		for i, targets := range environments {
			for _, t := range targets {
				name := stem
				if len(targets) > 1 {
					name = stem + " (" + t.Ref + ")"
				}
				if paired[name] == nil {
					paired[name] = make([]*change.Target, len(environments))
				}
				paired[name][i] = t
			}
		}
	}
	return paired, nil
}

// Environments returns the values that a tag or a label has on the targets that the caller may see, with production last.
func (s *Service) Environments(ctx context.Context, by *access.Caller, tag string) ([]string, error) {
	values := map[string]bool{}
	err := s.visitKnown(ctx, by, "", Place{}, func(known store.Known) error {
		if value, _ := known.State.TagOrLabel(tag); value != "" {
			values[value] = true
		}
		return nil
	})
	return slices.SortedFunc(maps.Keys(values), workload.CompareEnvironments), err
}
