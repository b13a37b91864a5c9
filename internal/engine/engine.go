// Package engine does the I/O that takes changes from queued to done.
//
// A worker claims a target and makes one short visit: it fetches the facts that
// package batch asks for, commits what that decides, and lets go. All that the
// next visit needs is committed, so any replica can make it, and nothing is
// held while the platform works. The periodic jobs and the scan are here too.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/check/ask"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/pulse"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/store"
)

const (
	claimGap = 20 * time.Millisecond
	// stopGrace is how long visits under way get to finish when the engine stops.
	stopGrace = 10 * time.Second
)

// Options tune an Engine.
type Options struct {
	// Workers is how many targets are visited at once.
	Workers int32
	// Lease is how long a target waits for a worker that has died.
	Lease  time.Duration
	Limits batch.Limits
	// Rules returns the access file as it is now, for its policies.
	Rules func() *access.Rules
	// ValueRetention, unless zero, is how long a value is kept after it was last live.
	ValueRetention time.Duration
	// SecretRetention is how long a secret's value is kept after its change has ended.
	SecretRetention time.Duration
	// Asker takes the readings of checks.
	Asker ask.Client
	// Memory is what the visits share.
	Memory *memory.Budget
	// Pulse says when there is work that another replica has accepted or dropped.
	Pulse *pulse.Reader
}

// An Engine is one replica's worker pool.
type Engine struct {
	opts      Options
	store     *store.Store
	platforms platform.Set
	log       *slog.Logger
	metrics   *metrics
	wake      chan struct{}
	pace      pace
	lists     lists
	// running has the visits, the jobs, and the searches for evidence that outlast their visits.
	running sync.WaitGroup
}

// New returns an engine that does nothing until Run.
func New(opts Options, s *store.Store, platforms platform.Set, log *slog.Logger, r prometheus.Registerer) *Engine {
	return &Engine{opts: opts, store: s, platforms: platforms, log: log, metrics: newMetrics(r, s), wake: make(chan struct{}, 1)}
}

// Wake makes the engine look for due targets now. It never blocks.
func (e *Engine) Wake() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

// Run works until ctx ends, then lets the visits under way record where they are.
func (e *Engine) Run(ctx context.Context) {
	visitCtx, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abort) })()
	defer e.running.Wait()
	e.runJobs(ctx, &e.running)
	e.lists.start(ctx, &e.running)

	idle, finished := e.opts.Workers, make(chan struct{}, e.opts.Workers)
	failing := false
	for ctx.Err() == nil {
		for range len(finished) {
			<-finished
			idle++
		}
		if idle == 0 {
			<-finished
			idle++
			continue
		}
		leases, err := e.store.Claim(visitCtx, idle, e.opts.Lease)
		if err != nil && !failing {
			e.log.Error("cannot claim work; trying until it is possible", "error", err)
		}
		failing = err != nil
		claimed := time.Now()
		for _, lease := range leases {
			idle--
			e.running.Go(func() {
				free := sync.OnceFunc(func() { finished <- struct{}{} })
				defer free()
				e.serve(visitCtx, lease, free)
			})
		}
		if idle > 0 {
			select {
			case <-ctx.Done():
			case <-e.wake:
				if len(leases) == 0 { // a flood of changes to targets that are not due would each cost a query
					time.Sleep(time.Until(claimed.Add(claimGap)))
				}
			}
		}
	}
}

// serve makes one visit. Whatever goes wrong, the lease runs out and the next
// visit starts from what was last committed. Calling free gives its worker to another target.
func (e *Engine) serve(ctx context.Context, lease *store.Lease, free func()) {
	log := e.log.With("target", lease.Target.ID)
	defer func() {
		if cause := recover(); cause != nil {
			log.Error("a visit panicked", "cause", cause, "stack", string(debug.Stack()))
			e.countFailure(context.WithoutCancel(ctx), lease, log)
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx, release := e.opts.Memory.Open(ctx)
	defer release()
	go repeat.Every(ctx, e.opts.Lease/3, func() { // for a visit that waits on a slow platform, or for memory
		if err := lease.Renew(ctx); errors.Is(err, store.ErrLeaseLost) {
			cancel()
		} else if err != nil && ctx.Err() == nil {
			log.Warn("a lease could not be renewed", "error", err)
		}
	})
	v := &visit{Engine: e, lease: lease, log: log, free: free}
	switch err := v.run(ctx); {
	case err == nil:
	case errors.Is(err, store.ErrChanged):
		if err := lease.Commit(ctx, store.Step{Progress: lease.Progress, Notes: lease.Target.Notes, Writing: lease.Target.Writing, Undoing: lease.Target.Undoing}); err != nil {
			log.Warn("a visit could not be ended; it is made again when its lease ends", "error", err)
		}
		e.Wake()
	case errors.Is(err, store.ErrLeaseLost) || ctx.Err() != nil:
		e.metrics.leasesLost.Inc()
		log.Warn("the lease ended during a visit; the next one carries on")
	default:
		log.Error("a visit failed; it is made again when its lease ends", "error", err)
		if !errors.Is(err, store.ErrUnavailable) {
			e.countFailure(ctx, lease, log)
		}
	}
}

// countFailure keeps a visit that always fails from being made for ever.
func (e *Engine) countFailure(ctx context.Context, lease *store.Lease, log *slog.Logger) {
	changes, err := lease.Failed(ctx)
	if err != nil {
		log.Error("a failed visit could not be dealt with", "error", err)
	}
	for _, c := range changes {
		e.metrics.finished(c)
		log.Error("a change was given up, because its visits keep failing", "change", c.ID)
	}
}
