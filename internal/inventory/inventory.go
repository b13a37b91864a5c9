// Package inventory keeps the list of known targets up to date.
package inventory

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
)

// Watch discovers a platform's workloads at once and then at each interval,
// sooner after a failure, until ctx ends. It calls first after the first pass.
func Watch(ctx context.Context, p platform.Platform, s *store.Store, interval time.Duration, log *slog.Logger, first func()) {
	retry := time.Second
	for {
		err := scan(ctx, p, s)
		if first != nil {
			first()
			first = nil
		}
		wait := interval
		if err == nil {
			retry = time.Second
		} else if ctx.Err() == nil {
			wait, retry = min(retry, interval), min(retry*2, interval)
			log.Warn("discovery is incomplete; full references still work", "error", secret.Scrub(err.Error(), nil), "retry_in", wait.String())
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func scan(ctx context.Context, p platform.Platform, s *store.Store) (err error) {
	for _, area := range p.Discover(ctx) {
		err = errors.Join(err, area.Err, s.SeeArea(ctx, area))
	}
	return err
}
