package store

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// A statement takes at most maxIntake changes, and about maxIntakeBytes of them.
	maxIntake      = 100
	maxIntakeBytes = 4 << 20
	// intakePatience is how long a change waits for the statement before it, which may be held up by a lock.
	intakePatience = 100 * time.Millisecond
)

// An intake commits changes that arrive together in one statement, since starting a
// statement costs Postgres more than a change's rows do. A lone change never waits.
type intake struct {
	mu      sync.Mutex
	waiting []*arrival
	busy    bool
}

// commit returns when the arrival has its outcome.
func (s *Store) commit(ctx context.Context, a *arrival) {
	ctx, a.done = context.WithoutCancel(ctx), make(chan struct{})
	in := &s.intake
	in.mu.Lock()
	in.waiting = append(in.waiting, a)
	if !in.busy {
		in.busy = true
		go func() {
			for group := in.next(); group != nil; group = in.next() {
				s.commitGroup(ctx, group)
			}
		}()
	}
	in.mu.Unlock()
	patience := time.NewTimer(intakePatience)
	defer patience.Stop()
	select {
	case <-a.done:
	case <-patience.C:
		if in.leave(a) {
			s.commitGroup(ctx, []*arrival{a})
		}
		<-a.done
	}
}

// next takes the longest-waiting arrivals, one for each target. If there are none, the intake is idle.
func (in *intake) next() (group []*arrival) {
	in.mu.Lock()
	defer in.mu.Unlock()
	size, taken := 0, map[string]bool{}
	in.waiting = slices.DeleteFunc(in.waiting, func(a *arrival) bool {
		if taken[a.Target.ID] || len(group) == maxIntake || size > maxIntakeBytes {
			return false
		}
		group, size, taken[a.Target.ID] = append(group, a), size+int(a.size), true
		return true
	})
	in.busy = group != nil
	return group
}

// leave reports whether the arrival was still waiting.
func (in *intake) leave(a *arrival) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	before := len(in.waiting)
	in.waiting = slices.DeleteFunc(in.waiting, func(other *arrival) bool { return other == a })
	return len(in.waiting) < before
}

func (s *Store) commitGroup(ctx context.Context, group []*arrival) {
	err := s.insert(ctx, s.q, group)
	for _, a := range group {
		// One of them was refused, as a repeat is, and that rolled back the rest.
		if err != nil && len(group) > 1 && !errors.Is(err, ErrUnavailable) {
			go s.commitGroup(ctx, []*arrival{a})
			continue
		} else if err != nil {
			a.err = err
		}
		close(a.done)
	}
}
