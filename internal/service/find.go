package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// maxFoundBytes ends a page of matches early.
const maxFoundBytes = 2 << 20

// A Query asks what the fleet holds.
type Query struct {
	remote.Query
	// Target is one target, or a pattern as in the access file.
	Target string
	From   Place
	Limit  int
}

// A Place is in the order of matches: so many past the start of the target that comes after one.
type Place struct {
	AfterName, AfterID string
	Skip               int
}

// A Match is something that a target held when it was last seen.
type Match struct {
	Target change.Target
	remote.Match
	SeenAt time.Time
}

// Matches are one page. Its counts are of the targets that the page covers.
type Matches struct {
	Items []Match
	// PassedOver counts the masked values that were not looked at, and Unread the targets of which nothing is known yet.
	PassedOver, Unread int
	// Oldest is when the target that has gone longest unseen was last seen.
	Oldest time.Time
	// Next is nil on the last page.
	Next *Place
}

// visitKnown visits the targets that the caller may see, each with what the caller may see of its last known state.
func (s *Service) visitKnown(ctx context.Context, by *access.Caller, target string, from Place, visit func(store.Known) error) error {
	scope, err := s.scope(ctx, by, target)
	if err != nil {
		return err
	}
	err = s.store.Inventory(ctx, scope, from.AfterName, from.AfterID, func(known store.Known) error {
		if ref := known.Target.Ref; !by.Is(access.Viewer, ref) || s.gone(known.Target) {
			return nil
		} else if !by.IsWhole(access.Viewer, ref) {
			known.State = by.VisibleState(known.State)
		}
		return visit(known)
	})
	if errors.Is(err, store.ErrEnough) {
		return nil
	}
	return err
}

// Find searches the last known states, and calls no platform.
func (s *Service) Find(ctx context.Context, by *access.Caller, q Query) (page Matches, _ error) {
	place, bytes, looked := q.From, 0, false
	err := s.visitKnown(ctx, by, q.Target, q.From, func(known store.Known) error {
		t := known.Target
		found, passedOver := q.Search(known.State, func(v *workload.Setting) bool {
			_, literal := v.Literal()
			masked := literal && known.Masked.Marks(v) || v.Probe != nil && t.Sensitive.Hides(v)
			reveals := masked && by.Has(access.Reveal, t.Ref, workload.Key{Kind: v.Kind(), Name: v.Name})
			looked = looked || reveals
			return masked && !reveals
		})
		for i := place.Skip; i < len(found); i++ {
			if len(page.Items) == q.Limit || bytes > maxFoundBytes {
				page.Next = &Place{AfterName: place.AfterName, AfterID: place.AfterID, Skip: i}
				break
			}
			size := found[i].Size()
			if err := memory.Keep(ctx, 3*size); err != nil {
				return err
			}
			page.Items, bytes = append(page.Items, Match{Target: t, Match: found[i], SeenAt: known.SeenAt}), bytes+size
		}
		if known.SeenAt.IsZero() {
			page.Unread++
		} else if page.Oldest.IsZero() || known.SeenAt.Before(page.Oldest) {
			page.Oldest = known.SeenAt
		}
		if page.Next != nil {
			return store.ErrEnough
		}
		page.PassedOver, place = page.PassedOver+passedOver, Place{AfterName: t.Name, AfterID: t.ID}
		return nil
	})
	if err == nil && looked {
		err = s.logSearch(ctx, by, nil, searchNote(page.Items), workload.Key{Name: q.Name})
	}
	return page, err
}

// searchNote names some of the masked values that matched.
func searchNote(items []Match) string {
	var names []string
	for _, m := range items {
		if m.Target.Sensitive.Hides(m.Setting) {
			names = append(names, m.Key.Name+" of "+m.Target.Name)
		}
	}
	if len(names) > 20 {
		names = append(slices.Clip(names[:20]), "more")
	}
	return strings.TrimSuffix("for a search, which matched "+strings.Join(names, ", "), ", which matched ")
}

// logSearch records that a caller has had text looked for in masked values, since the answer tells of them. The target may be nil.
func (s *Service) logSearch(ctx context.Context, by *access.Caller, t *change.Target, why string, names ...workload.Key) error {
	event := change.Event{Type: change.EventSearched}
	if t != nil {
		event = t.Event(change.EventSearched)
	}
	event.Actor, event.Reason = &by.Actor, "masked values were looked at "+why
	for _, key := range names {
		event.Operations = append(event.Operations, change.EventEdit{Key: workload.Key{Kind: workload.KindEnv, Name: key.Name}})
	}
	return s.store.Record(ctx, event)
}
