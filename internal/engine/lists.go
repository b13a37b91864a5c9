package engine

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/workload"
)

const (
	// listInterval is how often an area is listed while that saves reads.
	listInterval = 4 * time.Second
	// It does while so many targets for each of its pages have asked within demandSpan.
	askersPerPage, demandSpan = 8, 15 * time.Second
	// maxListedBytes bounds all that is kept of lists.
	maxListedBytes = 32 << 20
)

// lists stand in for the reads of many targets that are being watched at once.
type lists struct {
	mu    sync.Mutex
	areas map[string]*listing
	// launch runs a function until the engine stops.
	launch func(func(context.Context))
	memory memory.Budget
}

// A listing is what the lists of one area have shown.
type listing struct {
	askedAt map[string]time.Time
	entries map[string]listed
	// pages is the most that a list is known to take.
	pages int
	// nextAt is when the next list begins, and is zero while there are none. None begins before restUntil.
	nextAt, restUntil time.Time
}

type listed struct {
	snapshot platform.Snapshot
	// began is before its page was asked for, by offset after the first was.
	began  time.Time
	offset time.Duration
}

func (l *lists) start(ctx context.Context, running *sync.WaitGroup) {
	l.areas, l.memory.Size = map[string]*listing{}, maxListedBytes
	l.launch = func(do func(context.Context)) { running.Go(func() { do(ctx) }) }
}

// find returns a target from a page that was asked for since a time, or how long to wait for one. With neither, the target is to be read by itself.
func (l *lists) find(area platform.Area, key string, since time.Time) (_ listed, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.areas[area.KeyPrefix]
	if a == nil {
		a = &listing{askedAt: map[string]time.Time{}, pages: 1}
		l.areas[area.KeyPrefix] = a
	}
	a.askedAt[key] = time.Now()
	if a.nextAt.IsZero() && time.Now().After(a.restUntil) && a.worthListing() {
		a.nextAt, a.entries = time.Now(), map[string]listed{}
		l.launch(func(ctx context.Context) { l.keepListing(ctx, area, a) })
	}
	entry, ok := a.entries[key]
	if !ok || !entry.began.Before(since) {
		return entry, 0
	}
	const replyTime = 500 * time.Millisecond
	due := a.nextAt.Add(entry.offset + replyTime)
	if entry.began.Before(a.nextAt.Add(-listInterval)) { // its page of this list is still to come
		due = due.Add(-listInterval)
	}
	return listed{}, max(time.Until(due), replyTime)
}

func (a *listing) worthListing() bool {
	maps.DeleteFunc(a.askedAt, func(_ string, at time.Time) bool { return time.Since(at) > demandSpan })
	return len(a.askedAt) >= askersPerPage*a.pages
}

var errNotWorthListing = errors.New("reading the targets one by one would cost less")

func (l *lists) keepListing(ctx context.Context, area platform.Area, a *listing) {
	ctx = platform.WithReservation(ctx, &platform.Reservation{Priority: platform.Listing})
	var err error
	releaseEarlier := func() {}
	for err == nil {
		began := time.Now()
		listCtx, release := l.memory.Open(ctx)
		err = l.list(listCtx, area, a)
		releaseEarlier()
		if releaseEarlier = release; err == nil && !repeat.Sleep(ctx, time.Until(began.Add(listInterval))) {
			break
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.entries, a.nextAt = nil, (time.Time{}); !errors.Is(err, errNotWorthListing) {
		a.restUntil = time.Now().Add(time.Minute) // single reads meet whatever the error was, and report it
	}
	releaseEarlier()
}

// list replaces the entries, and drops those of targets that have gone.
func (l *lists) list(ctx context.Context, area platform.Area, a *listing) error {
	ctx, cancel := context.WithTimeout(ctx, demandSpan)
	defer cancel()
	began, pages := time.Now(), 0
	l.mu.Lock()
	a.nextAt = began.Add(listInterval)
	l.mu.Unlock()
	asked := began
	err := area.List(ctx, func(page platform.Page) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, snapshot := range page.Listed {
			state := snapshot.State()
			a.entries[state.Target.Key] = listed{snapshot, asked, asked.Sub(began)}
			if err := memory.Keep(ctx, sizeOf(state.Workload)); err != nil {
				return err
			}
		}
		pages, asked = pages+1, time.Now()
		if a.pages = max(a.pages, pages); !a.worthListing() {
			return errNotWorthListing
		}
		return nil
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(a.entries, func(_ string, entry listed) bool { return entry.began.Before(began) })
	return err
}

// sizeOf returns about what a snapshot takes in memory, which holds each setting twice.
func sizeOf(w workload.Workload) int {
	size := 3000
	for _, c := range w.Containers {
		for _, s := range c.Env {
			text, _ := s.Literal()
			size += 2 * (100 + len(text))
		}
	}
	return size
}
