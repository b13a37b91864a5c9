package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
)

// Scan keeps the list of a platform's targets up to date, and looks for outside edits to them. It does so at once and then at each
// interval, sooner after a failure, until ctx ends, but leaves out the areas that another replica has just done. It calls first after the first pass.
func (e *Engine) Scan(ctx context.Context, p platform.Platform, interval time.Duration, first func()) {
	first, started := sync.OnceFunc(first), time.Now()
	for failures, wait := 0, time.Duration(0); repeat.Sleep(ctx, wait); first() {
		if err := e.scan(ctx, p, interval, min(interval*9/10, time.Since(started))); err == nil || ctx.Err() != nil {
			failures, wait = 0, interval
		} else {
			failures, wait = failures+1, repeat.Backoff(failures, time.Second, interval)
			e.log.Warn("a scan is incomplete; full references still work", "error", secret.Scrub(err.Error(), nil), "retry_in", wait.String())
		}
	}
	first()
}

func (e *Engine) scan(ctx context.Context, p platform.Platform, interval, unlessWithin time.Duration) error {
	ctx, release := e.opts.Memory.Open(platform.WithReservation(ctx, &platform.Reservation{Priority: platform.Background}))
	defer release()
	end := func(area platform.Area, err error) error {
		failure := ""
		if _, theirs := errors.AsType[*remote.Error](err); theirs && ctx.Err() == nil {
			failure = secret.Scrub(remote.AsError(err).Detail, nil)
		} else if err != nil {
			failure = "Amend could not record what it found; its log says why"
		}
		return errors.Join(err, e.store.EndScan(ctx, scanName(p, area), failure, 2*interval+time.Minute))
	}
	areas, err := p.Areas(ctx)
	err = end(platform.Area{KeyPrefix: "all of " + p.Describe().KeyPrefix}, err)
	for _, area := range areas {
		if claimed, claimErr := e.store.ClaimScan(ctx, scanName(p, area), unlessWithin); claimed {
			err = errors.Join(err, end(area, scanArea(ctx, p, e.store, area)))
		} else {
			err = errors.Join(err, claimErr)
		}
	}
	return err
}

// scanName tells apart the platforms that share an area.
func scanName(p platform.Platform, area platform.Area) string {
	return area.KeyPrefix + " " + p.Describe().Name
}

// scanArea records what an area's list shows, writing only what is news. The platform's others there are missing only if the list is complete.
func scanArea(ctx context.Context, p platform.Platform, s *store.Store, area platform.Area) error {
	began, err := s.Now(ctx)
	if err != nil {
		return err
	}
	unlisted, err := s.TargetsUnder(ctx, area.KeyPrefix)
	if err != nil {
		return err
	}
	var unobserved error
	err = area.List(ctx, func(page platform.Page) error {
		known := map[string]change.Target{}
		for _, t := range page.Targets {
			stored, ok := unlisted[t.Key]
			if delete(unlisted, t.Key); !ok || stored.Missing || stored.Ref != t.Ref {
				if err := s.MarkPresent(ctx, t); err != nil {
					return err
				}
			}
			stored.Target, stored.ID = t, change.NewTarget(t).ID
			known[t.Key] = stored
		}
		for i := 0; i < len(page.Listed) && unobserved == nil; i++ { // what stopped one would stop the rest
			state := page.Listed[i].State()
			unobserved = observe(ctx, p, s, known[state.Target.Key], state, began)
		}
		toRead := unread(page, known, unlisted)
		unstocked, err := s.Stock(ctx, unmoved(s, page, known), began)
		for _, t := range unstocked {
			toRead = append(toRead, known[t.Key])
		}
		for _, t := range toRead {
			if !t.Writing && unobserved == nil {
				unobserved = readAndObserve(ctx, p, s, t)
			}
		}
		_, claimErr := s.ClaimScan(ctx, scanName(p, area), 0) // a long scan stays this replica's
		return errors.Join(err, claimErr)
	})
	for _, t := range unlisted {
		if err == nil && !t.Missing && t.Platform == p.Describe().Name {
			err = s.MarkMissing(ctx, t.ID)
		}
	}
	return errors.Join(err, unobserved)
}

// unread returns the targets to read because a page does not give their content, and takes those that it cannot list out of unlisted.
// Where it gives the time of the last write, they are those that have moved. Otherwise they are those that someone has asked about.
func unread(page platform.Page, known, unlisted map[string]change.Target) (targets []change.Target) {
	for _, named := range page.Named {
		t := known[named.Target.Key]
		if named.Modified.IsZero() && t.KnownETag != "" || !named.Modified.IsZero() && moved(named, t) {
			targets = append(targets, t)
		}
	}
	for key, t := range unlisted {
		if t.Kind == page.Unlisted {
			if delete(unlisted, key); t.KnownETag != "" && !t.Missing {
				targets = append(targets, t)
			}
		}
	}
	return targets
}

func moved(named remote.State, t change.Target) bool {
	return named.Modified.After(t.Newest.Modified) || t.Unobserved || t.KnownETag == ""
}

// unmoved returns the states of a page that are those already known.
func unmoved(s *store.Store, page platform.Page, known map[string]change.Target) (states []remote.State) {
	for _, listed := range page.Listed {
		if state := listed.State(); !state.Busy && s.KnowsSettings(known[state.Target.Key], state.Workload) {
			states = append(states, state)
		}
	}
	for _, named := range page.Named {
		if !named.Modified.IsZero() && !moved(named, known[named.Target.Key]) {
			states = append(states, named)
		}
	}
	return states
}

// observe records a target from its entry in a list. Lists can lag, so a difference is first confirmed by a read.
func observe(ctx context.Context, p platform.Platform, s *store.Store, t change.Target, state remote.State, began time.Time) error {
	defer memory.Mark(ctx)()
	if err := s.RecordOwner(ctx, t, state.Owner); err != nil || t.Writing || state.Busy || s.Knows(t, state) {
		return err
	}
	if t.KnownETag != "" && (t.Unobserved || t.KnownETag != s.Digest(t.ID, state.Workload)) {
		return readAndObserve(ctx, p, s, t)
	}
	return s.Observe(ctx, t, state, began)
}

func readAndObserve(ctx context.Context, p platform.Platform, s *store.Store, t change.Target) error {
	defer memory.Mark(ctx)()
	began, err := s.Now(ctx)
	if err != nil {
		return err
	}
	live, err := p.Read(ctx, t.Ref)
	if err == nil {
		if state := live.State(); !state.Busy && s.KnowsSettings(t, state.Workload) {
			_, err = s.Stock(ctx, []remote.State{state}, began)
		}
		return errors.Join(err, s.Observe(ctx, t, live.State(), began))
	} else if failure := remote.AsError(err); failure.Code == remote.CodeNotFound {
		return s.MarkMissing(ctx, t.ID)
	} else if !failure.Retryable() {
		return nil
	}
	return err
}
