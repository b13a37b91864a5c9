package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/rollout"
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

// Run serves Wait until ctx ends. Waits then end early, so that none holds up a shutdown.
func (s *Service) Run(ctx context.Context) {
	defer close(s.waiters.stopped)
	failing := false
	repeat.Every(ctx, waitInterval, func() {
		if ids := s.waiters.ids(); len(ids) > 0 {
			finished, err := s.store.FinishedAmong(ctx, ids)
			if !failing {
				s.logWait(ctx, err)
			}
			failing = err != nil
			s.waiters.finish(finished)
		}
	})
}

// wait returns c once it is done, or as it is when the time is up. It cannot
// fail: c is committed, and the caller must learn its id whatever happens next.
func (s *Service) wait(ctx context.Context, c change.Change, limit time.Duration) change.Change {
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
	now, err := s.store.Change(ctx, c.ID)
	if s.logWait(ctx, err); err != nil {
		return c
	}
	return now
}

// logWait logs an error that a caller who is waiting is not told of.
func (s *Service) logWait(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		s.log.WarnContext(ctx, "callers who are waiting cannot be told how their work is going", "error", err)
	}
}

// Sleep waits, and reports false if the caller or the service has stopped meanwhile.
func (s *Service) Sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-s.waiters.stopped:
	case <-ctx.Done():
	}
	return false
}

// WaitForRollout returns r once it is done, or as it is when the time is up. Like Await, it cannot fail.
func (s *Service) WaitForRollout(ctx context.Context, by *access.Caller, r rollout.Rollout, limit time.Duration) rollout.Rollout {
	if limit <= 0 {
		return r
	}
	var err error
	for deadline, done := time.Now().Add(limit), r.Done(); !done && err == nil && time.Now().Before(deadline) && s.Sleep(ctx, 100*time.Millisecond); {
		done, err = s.store.RolloutDone(ctx, r.ID)
	}
	now, readErr := s.store.Rollout(ctx, r.ID)
	if s.logWait(ctx, errors.Join(err, readErr)); readErr != nil {
		return r
	}
	by.TellRollout(&now)
	return now
}
