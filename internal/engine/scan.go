package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
)

// Scan keeps the list of known targets up to date, and looks for outside edits. It scans a platform
// at once and then at each interval, sooner after a
// failure, until ctx ends. It calls first after the first pass.
func Scan(ctx context.Context, p platform.Platform, s *store.Store, interval time.Duration, log *slog.Logger, first func()) {
	retry := time.Second
	for {
		err := scan(platform.WithTurn(ctx, &platform.Turn{Priority: platform.Background}), p, s)
		if first != nil {
			first()
			first = nil
		}
		wait := interval
		if err == nil {
			retry = time.Second
		} else if ctx.Err() == nil {
			wait, retry = min(retry, interval), min(retry*2, interval)
			log.Warn("a scan is incomplete; full references still work", "error", secret.Scrub(err.Error(), nil), "retry_in", wait.String())
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func scan(ctx context.Context, p platform.Platform, s *store.Store) (err error) {
	began := time.Now()
	for _, area := range p.Discover(ctx) {
		known, seeErr := s.SeeArea(ctx, area)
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
func observe(ctx context.Context, p platform.Platform, s *store.Store, t store.Target, state platform.State, began time.Time) error {
	if t.ID == "" {
		return nil
	} else if err := s.SeeOwner(ctx, t, state.Owner); err != nil || t.Writing || state.Busy || s.Knows(t, state.Workload) {
		return err
	}
	if t.KnownETag != "" {
		began = time.Now()
		live, err := p.Read(ctx, t.Ref)
		if err != nil {
			if !platform.AsError(err).Retryable() {
				err = nil // it has gone since the list
			}
			return err
		}
		state = live.State()
	}
	return s.Observe(ctx, t, state, began)
}
