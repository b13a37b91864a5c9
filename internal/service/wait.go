package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/amend/amend/internal/store"
)

// Any replica may finish a change, so waiting is by polling: one query for all waiters.
const waitInterval = 40 * time.Millisecond

type waiters struct {
	mu      sync.Mutex
	byID    map[string][]chan struct{}
	stopped chan struct{}
}

func newWaiters() *waiters {
	return &waiters{byID: map[string][]chan struct{}{}, stopped: make(chan struct{})}
}

func (w *waiters) add(id string) (done chan struct{}, remove func()) {
	done = make(chan struct{})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byID[id] = append(w.byID[id], done)
	return done, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.byID[id] = slices.DeleteFunc(w.byID[id], func(c chan struct{}) bool { return c == done }); len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

func (w *waiters) ids() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.byID))
}

func (w *waiters) finish(ids []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		for _, done := range w.byID[id] {
			close(done)
		}
		delete(w.byID, id)
	}
}

// Run serves Wait, expires approvals and gives new events their positions, until ctx ends. Waits
// then end early, so that none holds up a shutdown.
// With a retention period it also erases old values.
func (s *Service) Run(ctx context.Context, retention time.Duration) {
	defer close(s.waiters.stopped)
	var loops sync.WaitGroup
	// Failures are left to the next turn; the engine reports a database that is down.
	loops.Go(func() {
		every(ctx, time.Second, func() { _, _ = s.store.ExpireApprovals(ctx), s.store.PositionEvents(ctx) })
	})
	if retention > 0 {
		loops.Go(func() {
			every(ctx, min(retention, 10*time.Minute), func() {
				for erased := 1; erased > 0; {
					erased, _ = s.store.EraseOld(ctx, retention)
				}
			})
		})
	}
	every(ctx, waitInterval, func() {
		if ids := s.waiters.ids(); len(ids) > 0 {
			finished, _ := s.store.FinishedAmong(ctx, ids)
			s.waiters.finish(finished)
		}
	})
	loops.Wait()
}

func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			do()
		}
	}
}

// Wait returns c once it is done, or as it is when the time is up. It cannot
// fail: c is committed, and the caller must learn its id whatever happens next.
func (s *Service) Wait(ctx context.Context, c store.Change, limit time.Duration) store.Change {
	if limit <= 0 || c.State.Done() {
		return c
	}
	done, remove := s.waiters.add(c.ID)
	defer remove()
	select {
	case <-done:
	case <-time.After(limit):
	case <-s.waiters.stopped:
	case <-ctx.Done():
	}
	if now, err := s.store.Change(ctx, c.ID); err == nil {
		return now
	}
	return c
}

// Pause waits, and reports false if the caller or the service has stopped meanwhile.
func (s *Service) Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-s.waiters.stopped:
	case <-ctx.Done():
	}
	return false
}
