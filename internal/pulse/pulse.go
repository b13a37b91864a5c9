// Package pulse is a replica's one reader of the database. Workers, jobs, streams and
// waiting callers all wait on it, so that waiting costs the same however many there are.
package pulse

import (
	"context"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/store"
)

// Any replica may do any work, so waiting is by asking: at each interval, and more often while a caller waits for an end.
const interval, eagerInterval = 250 * time.Millisecond, 50 * time.Millisecond

// A Reader is safe for concurrent use.
type Reader struct {
	store   *store.Store
	log     *slog.Logger
	tail    tail
	stopped chan struct{}

	mu     sync.Mutex
	latest store.Pulse
	// next is closed when latest is replaced.
	next    chan struct{}
	waiters map[string][]chan struct{}
}

// NewReader returns a reader that reads nothing until Run.
func NewReader(s *store.Store, log *slog.Logger) *Reader {
	return &Reader{store: s, log: log, stopped: make(chan struct{}), next: make(chan struct{}), waiters: map[string][]chan struct{}{}}
}

// Run reads until ctx ends. All waiting then ends early, so that none holds up a shutdown.
func (r *Reader) Run(ctx context.Context) {
	defer close(r.stopped)
	var readAt time.Time
	failing := false
	repeat.Every(ctx, eagerInterval, func() {
		r.mu.Lock()
		awaited := slices.Collect(maps.Keys(r.waiters))
		r.mu.Unlock()
		if len(awaited) == 0 && time.Since(readAt) < interval-eagerInterval/2 {
			return
		}
		readAt = time.Now()
		pulse, err := r.store.Pulse(ctx, awaited)
		if err == nil {
			r.publish(pulse)
		} else if !failing && ctx.Err() == nil {
			r.log.Error("cannot read the database; trying until it is possible", "error", err)
		}
		failing = err != nil
	})
}

func (r *Reader) publish(pulse store.Pulse) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.next)
	r.latest, r.next = pulse, make(chan struct{})
	for _, id := range pulse.Finished {
		for _, done := range r.waiters[id] {
			close(done)
		}
		delete(r.waiters, id)
	}
}

// Stopped is closed when Run has ended.
func (r *Reader) Stopped() <-chan struct{} { return r.stopped }

// Pulses yields the latest pulse and each later one, until ctx or Run ends. A slow loop skips some.
func (r *Reader) Pulses(ctx context.Context) iter.Seq[store.Pulse] {
	return func(yield func(store.Pulse) bool) {
		for {
			r.mu.Lock()
			latest, next := r.latest, r.next
			r.mu.Unlock()
			if ctx.Err() != nil || !yield(latest) || !r.wait(ctx, next) {
				return
			}
		}
	}
}

func (r *Reader) wait(ctx context.Context, closed <-chan struct{}) bool {
	select {
	case <-closed:
		return true
	case <-r.stopped:
	case <-ctx.Done():
	}
	return false
}

// AwaitEnd returns when a change or a rollout has ended, or after the limit.
func (r *Reader) AwaitEnd(ctx context.Context, id string, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan struct{})
	r.mu.Lock()
	r.waiters[id] = append(r.waiters[id], done)
	r.mu.Unlock()
	if r.wait(ctx, done) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiters[id] = slices.DeleteFunc(r.waiters[id], func(c chan struct{}) bool { return c == done }); len(r.waiters[id]) == 0 {
		delete(r.waiters, id)
	}
}
