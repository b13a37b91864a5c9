package store

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store/db"
)

// Record logs an event that goes with no other work.
func (s *Store) Record(ctx context.Context, event change.Event) error {
	return insertEvents(ctx, s.q, event)
}

// RecordConfig logs a version of the access file, once for all replicas, and starts its new subscribers.
func (s *Store) RecordConfig(ctx context.Context, digest string, subscribers []string) error {
	if err := s.PositionEvents(ctx); err != nil {
		return err
	}
	return s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if err := q.AddSubscribers(ctx, subscribers); err != nil {
			return err
		}
		if changed, err := q.SetConfigDigest(ctx, digest); err != nil || changed == 0 {
			return err
		}
		return insertEvents(ctx, q, change.Event{Type: change.EventConfigLoaded, Digest: digest})
	})
}

// A Cursor is one replica's turn at delivering to a subscriber.
type Cursor struct {
	// Position is the last event that needs no more delivering, and Failures how often the next has failed.
	Position int64
	Failures int32
	// Failure is why the last message was not taken, if it was not.
	Failure string

	name  string
	epoch int64
}

// ClaimSubscriber takes a turn of the given length. It returns ErrNotFound if
// there is nothing to deliver, or it is not the time.
func (s *Store) ClaimSubscriber(ctx context.Context, name string, length time.Duration) (Cursor, error) {
	row, err := s.q.ClaimSubscriber(ctx, length.Seconds(), name)
	return Cursor{Position: row.Position, Failures: row.Failures, Failure: row.Failure, name: name, epoch: row.Epoch}, err
}

// SaveCursor saves a cursor, and keeps every replica from claiming it for a while.
func (s *Store) SaveCursor(ctx context.Context, c Cursor, hold time.Duration) error {
	saved, err := s.q.AdvanceSubscriber(ctx, db.AdvanceSubscriberParams{Name: c.name, Epoch: c.epoch, Position: c.Position, Failures: c.Failures, Failure: c.Failure, Seconds: hold.Seconds()})
	if err == nil && saved == 0 {
		return ErrLeaseLost
	}
	return err
}

// A Delivery is how a subscriber is doing: how many events it is behind, and why it did not take its last message.
type Delivery struct {
	Lag     int64
	Failure string
}

// Deliveries returns those by the subscribers' names.
func (s *Store) Deliveries(ctx context.Context) (map[string]Delivery, error) {
	rows, err := s.q.ListSubscribers(ctx)
	deliveries := map[string]Delivery{}
	for _, row := range rows {
		deliveries[row.Name] = Delivery{Lag: row.Lag, Failure: row.Failure}
	}
	return deliveries, err
}

// A Callback tells an Azure DevOps task how its change ended. It is stored encrypted, under its JSON names.
type Callback struct {
	URL    string `json:"url"`
	Token  string `json:"token"`
	TaskID string `json:"taskId"`
	JobID  string `json:"jobId"`
}

// A DueCallback is one whose change has ended.
type DueCallback struct {
	Callback
	ChangeID string
	State    change.State
	Tries    int32
}

// ClaimCallbacks returns those to send now. Each comes again, ever later, until it is deleted.
func (s *Store) ClaimCallbacks(ctx context.Context) (due []DueCallback, err error) {
	rows, err := s.q.ClaimCallbacks(ctx)
	for _, row := range rows {
		callback := DueCallback{ChangeID: row.ChangeID, State: change.State(row.State), Tries: row.Failures}
		plaintext, err := s.ring.Open(row.KeyID, row.ChangeID, row.Ciphertext)
		if err == nil {
			err = json.Unmarshal(plaintext, &callback.Callback)
		}
		if err != nil {
			return due, err
		}
		due = append(due, callback)
	}
	return due, err
}

// DeleteCallback erases a callback with its token.
func (s *Store) DeleteCallback(ctx context.Context, changeID string) error {
	return s.q.DeleteCallback(ctx, changeID)
}
