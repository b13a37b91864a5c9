package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
)

// Scan keeps the list of a platform's targets up to date, and looks for outside edits to them. It
// does so at once and then at each interval, sooner after a failure, until ctx ends. It calls first after the first pass.
func Scan(ctx context.Context, p platform.Platform, s *store.Store, interval time.Duration, log *slog.Logger, first func()) {
	first = sync.OnceFunc(first)
	for failures, wait := 0, time.Duration(0); repeat.Sleep(ctx, wait); first() {
		if err := scan(platform.WithReservation(ctx, &platform.Reservation{Priority: platform.Background}), p, s); err == nil || ctx.Err() != nil {
			failures, wait = 0, interval
		} else {
			failures, wait = failures+1, repeat.Backoff(failures, time.Second, interval)
			log.Warn("a scan is incomplete; full references still work", "error", secret.Scrub(err.Error(), nil), "retry_in", wait.String())
		}
	}
	first()
}

func scan(ctx context.Context, p platform.Platform, s *store.Store) (err error) {
	began := time.Now()
	for _, area := range p.Discover(ctx) {
		known, seeErr := recordArea(ctx, p, s, area)
		err = errors.Join(err, area.Err, seeErr)
		for _, listed := range area.Listed {
			state := listed.State()
			if seeErr = observe(ctx, p, s, known[state.Target.Key], state, began); seeErr != nil {
				err = errors.Join(err, seeErr)
				break // what stopped this one would stop the rest
			}
		}
	}
	return err
}

// observe records a target from its entry in a list. Lists can lag, so a difference is first confirmed by a read.
func observe(ctx context.Context, p platform.Platform, s *store.Store, t change.Target, state remote.State, began time.Time) error {
	if t.ID == "" {
		return nil
	} else if err := s.RecordOwner(ctx, t, state.Owner); err != nil || t.Writing || state.Busy || s.Knows(t, state) {
		return err
	}
	if t.KnownETag != "" && (t.Unobserved || t.KnownETag != s.ETag(t.ID, state.Workload)) {
		began = time.Now()
		live, err := p.Read(ctx, t.Ref)
		if err != nil {
			if !remote.AsError(err).Retryable() {
				err = nil // it has gone since the list
			}
			return err
		}
		state = live.State()
	}
	return s.Observe(ctx, t, state, began)
}

// recordArea records what discovery found, writing only what is news, and returns those
// targets by key. The platform's others in the area are missing only if its list is complete.
func recordArea(ctx context.Context, p platform.Platform, s *store.Store, area platform.Area) (map[string]change.Target, error) {
	known, err := s.TargetsUnder(ctx, area.KeyPrefix)
	if err != nil {
		return nil, err
	}
	found := map[string]change.Target{}
	for _, t := range area.Targets {
		stored, ok := known[t.Key]
		if !ok || stored.Missing || stored.Ref != t.Ref {
			if err := s.MarkPresent(ctx, t); err != nil {
				return found, err
			}
		}
		stored.Target, stored.ID = t, change.NewTarget(t).ID
		found[t.Key] = stored
	}
	for key, t := range known {
		if _, listed := found[key]; !listed && !t.Missing && area.Err == nil && t.Platform == p.Describe().Name {
			if err := s.MarkMissing(ctx, t.ID); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}
