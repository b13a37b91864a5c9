package store

import (
	"context"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// A Pulse is all that a replica waits for in the database.
type Pulse struct {
	// LogSize is the last position. LatestEvent moves when an event is stored, which is before it has one.
	LogSize, LatestEvent int64
	// Each of these is true when there is such work to do.
	Unpositioned, TargetsDue, RolloutsOpen, ApprovalsExpired, TimersDue, CallbacksDue bool
	Subscribers                                                                       map[string]Subscription
	// Finished are those of the awaited changes and rollouts that have ended.
	Finished []string
}

// A Subscription is how many events a subscriber is behind, and whether it is time to deliver them.
type Subscription struct {
	Lag int64 `json:"lag"`
	Due bool  `json:"due"`
}

// Pulse reads it with one statement.
func (s *Store) Pulse(ctx context.Context, awaited []string) (Pulse, error) {
	row, err := s.q.Pulse(ctx, format, awaited)
	p := Pulse{LogSize: row.Size, LatestEvent: row.LatestEvent, Unpositioned: row.Unpositioned, TargetsDue: row.TargetsDue, RolloutsOpen: row.RolloutsOpen,
		ApprovalsExpired: row.ApprovalsExpired, TimersDue: row.TimersDue, CallbacksDue: row.CallbacksDue, Finished: row.Finished}
	if err == nil {
		err = json.Unmarshal(row.Subscribers, &p.Subscribers)
	}
	return p, err
}

// A heartbeat is the outcome of the latest trial write.
type heartbeat struct {
	mu  sync.Mutex
	at  time.Time
	err error
}

// Writable checks that the database can be written to, without which no rollback can run. It asks at most once a second.
func (s *Store) Writable(ctx context.Context) error {
	h := &s.heartbeat
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.at) > time.Second {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second) // other callers share the answer
		defer cancel()
		h.err = s.q.Beat(ctx)
		h.at = time.Now()
	}
	return h.err
}
