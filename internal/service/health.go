package service

import (
	"context"
	"errors"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
)

// A HealthState is a target's health in a word.
type HealthState string

// The states of health.
const (
	Healthy       HealthState = "healthy"
	Unhealthy     HealthState = "unhealthy"
	Starting      HealthState = "starting"
	NotRunning    HealthState = "not_running"
	UnknownHealth HealthState = "unknown"
)

var healthStates = map[remote.Status]HealthState{
	remote.Healthy: Healthy, remote.Starting: Starting, remote.Settling: Starting, remote.Degraded: Unhealthy, remote.Unhealthy: Unhealthy,
	remote.Asleep: NotRunning, remote.Stopped: NotRunning, remote.Unobservable: UnknownHealth,
}

// Health looks at a target's newest revision now. What the platform will not show is unknown, with the cause.
func (s *Service) Health(ctx context.Context, by *access.Caller, target string) (_ HealthState, detail string, _ error) {
	reading, err := s.Read(ctx, by, target)
	if e, ok := errors.AsType[*Error](err); ok && (e.Kind == Upstream || e.Kind == Unavailable) {
		return UnknownHealth, e.Detail, nil
	} else if err != nil {
		return "", "", err
	}
	state, detail := s.HealthOf(ctx, by, reading)
	return state, detail, nil
}

// HealthOf is Health for a read that the caller has just made.
func (s *Service) HealthOf(ctx context.Context, by *access.Caller, reading Reading) (_ HealthState, detail string) {
	t, live := reading.Target, reading.live
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	health, err := live.Health(ctx, remote.Look{Restarts: true})
	state := healthStates[health.Status]
	if err != nil {
		state, health.Detail = UnknownHealth, err.Error()
	} else if live.State().Failed {
		health.Detail += ". The last write failed, so the settings that it lists may not be running"
	}
	return state, by.Told(t.Ref, "", secret.Scrub(health.Detail, t.Sensitive.Among(live.State().Workload, nil, nil)))
}

// Evidence returns the workload's own words about a change that has failed, to a caller who may read all of its logs.
func (s *Service) Evidence(ctx context.Context, by *access.Caller, c *change.Change) ([]remote.Evidence, error) {
	if c.State != change.Failed && c.State != change.RolledBack || !by.Has(access.Logs, c.Target.Ref, access.WholeTarget) {
		return nil, nil
	}
	return s.store.Evidence(ctx, c.ID)
}

// EraseEvidence deletes it, and returns 1 if there was any.
func (s *Service) EraseEvidence(ctx context.Context, by *access.Caller, id string) (int, error) {
	c, err := s.Get(ctx, by, id)
	if err == nil {
		_, err = s.administered(ctx, by, c.Target.ID)
	}
	if err != nil {
		return 0, err
	}
	return s.store.EraseEvidence(ctx, &c, by.Actor)
}
