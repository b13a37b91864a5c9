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
	// listInterval is how often an area is listed while that saves reads. Up to maxSkips lists in a row are left out if all who ask can wait.
	listInterval, maxSkips = 3500 * time.Millisecond, 2
	// ampleInterval takes its place after a spell in which no reads were scarce.
	ampleInterval = time.Second
	// An area is listed while askersPerPage targets for each of its pages have asked within demandSpan.
	askersPerPage, demandSpan = 8, 30 * time.Second
	// slowestPage leaves a page fresh for long enough that every target that waits can use it.
	slowestPage = 6 * time.Second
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
	// complete is true once a list has reached its end.
	complete bool
	// hurried is true if a target that cannot wait has asked since the last list began, and scarce if reads have been scarce since then.
	hurried, scarce bool
	// pages is the most that a list is known to take.
	pages int
	// began is when the last list did. nextAt is when the next may, and is zero while there are none. None begins before restUntil.
	began, nextAt, restUntil time.Time
}

type listed struct {
	snapshot platform.Snapshot
	// began is when its page was asked for, and offset how far into the list that page came.
	began  time.Time
	offset time.Duration
}

func (l *lists) start(ctx context.Context, running *sync.WaitGroup) {
	l.areas, l.memory.Size = map[string]*listing{}, maxListedBytes
	l.launch = func(do func(context.Context)) { running.Go(func() { do(ctx) }) }
}

// watch counts a target among those that an area's lists would serve, and reports whether there are lists. They begin only while reads are scarce.
func (l *lists) watch(area platform.Area, key string, scarce bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.areas[area.KeyPrefix]
	if a == nil {
		a = &listing{askedAt: map[string]time.Time{}, pages: 1}
		l.areas[area.KeyPrefix] = a
	}
	if scarce || !a.nextAt.IsZero() {
		a.askedAt[key], a.scarce = time.Now(), a.scarce || scarce
	}
	if scarce && a.nextAt.IsZero() && time.Now().After(a.restUntil) && a.worthListing() {
		a.nextAt, a.entries, a.complete = time.Now(), map[string]listed{}, false
		l.launch(func(ctx context.Context) { l.keepListing(ctx, area, a) })
	}
	return !a.nextAt.IsZero()
}

// find returns a target from a page that was asked for since a time, if there is one, and how long
// it is until the next. With neither, the target is to be read by itself.
func (l *lists) find(area platform.Area, key string, since time.Time, canWait bool) (_ listed, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.areas[area.KeyPrefix]
	if a == nil || a.nextAt.IsZero() {
		return listed{}, 0
	}
	a.hurried = a.hurried || !canWait
	entry, ok := a.entries[key]
	if !ok && a.complete {
		return listed{}, 0
	} else if !ok {
		return listed{}, listInterval
	}
	const slack = 200 * time.Millisecond
	due := a.nextAt.Add(entry.offset + slack)
	if entry.began.Before(a.began) { // its page of this list is still to come
		due = a.began.Add(entry.offset + slack)
	}
	if entry.began.Before(since) {
		entry = listed{}
	}
	return entry, max(time.Until(due), 2*slack)
}

func (a *listing) worthListing() bool {
	maps.DeleteFunc(a.askedAt, func(_ string, at time.Time) bool { return time.Since(at) > demandSpan })
	return len(a.askedAt) >= askersPerPage*a.pages
}

var (
	errNotWorthListing = errors.New("reading the targets one by one would cost less")
	errSlowList        = errors.New("the list's pages are too old to use by the time they arrive")
)

func (l *lists) keepListing(ctx context.Context, area platform.Area, a *listing) {
	ctx = platform.WithReservation(ctx, &platform.Reservation{Priority: platform.Listing})
	var err error
	releaseEarlier := func() {}
	for err == nil {
		listCtx, release := l.memory.Open(ctx)
		err = l.list(listCtx, area, a)
		releaseEarlier()
		if releaseEarlier = release; err == nil && !l.awaitNext(ctx, a) {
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

// awaitNext reports false if the engine stops before the next list is due.
func (l *lists) awaitNext(ctx context.Context, a *listing) bool {
	for skips := 0; repeat.Sleep(ctx, time.Until(a.nextAt)); skips++ {
		l.mu.Lock()
		due := a.hurried || skips == maxSkips
		a.nextAt = time.Now().Add(listInterval)
		l.mu.Unlock()
		if due {
			return true
		}
	}
	return false
}

// list replaces the entries, and drops those of targets that have gone.
func (l *lists) list(ctx context.Context, area platform.Area, a *listing) error {
	ctx, cancel := context.WithTimeout(ctx, demandSpan)
	defer cancel()
	began, pages := time.Now(), 0
	l.mu.Lock()
	if a.nextAt = began.Add(listInterval); a.hurried && !a.scarce {
		a.nextAt = began.Add(ampleInterval)
	}
	a.began, a.hurried, a.scarce = began, false, false
	l.mu.Unlock()
	asked := began
	err := area.List(ctx, func(page platform.Page) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, snapshot := range page.Listed {
			state := snapshot.State()
			a.entries[state.Target.Key] = listed{snapshot, asked, time.Since(began)}
			if err := memory.Keep(ctx, sizeOf(state.Workload)); err != nil {
				return err
			}
		}
		if time.Since(asked) > slowestPage {
			return errSlowList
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
	a.complete = true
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
