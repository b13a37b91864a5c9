package service

import (
	"context"
	"errors"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
)

// maxEventReads bounds what one call reads of the log to fill a page with what its caller may see.
const maxEventReads = 10

// Events returns what the caller may see of the log after a position, the
// position that it has looked up to, and whether there may be more.
func (s *Service) Events(ctx context.Context, by *access.Caller, after int64, limit int32) (page []change.Entry, reached int64, more bool, _ error) {
	if err := s.store.PositionEvents(ctx); err != nil {
		return nil, 0, false, err
	}
	reach, size := by.Reach(), limit+1
	if reach.Whole != "" { // the query knows an event's target, and not its names
		size = max(size, 500)
	}
	for range maxEventReads {
		entries, err := s.store.Entries(ctx, reach, after, size)
		if errors.Is(err, memory.ErrFull) && len(page) > 0 {
			break
		} else if err != nil || len(entries) == 0 {
			return page, after, false, err
		}
		for _, entry := range entries {
			if by.SeesEvent(entry.Event) {
				if len(page) == int(limit) {
					return page, after, true, nil
				}
				entry.Event = by.TellEvent(entry.Event)
				page = append(page, entry)
			}
			after = entry.Position
		}
	}
	return page, after, true, nil
}

// Follow waits until the log has grown past a position, and then sends what the caller may see up to its end.
// It returns the position that it has reached, which is the same if patience runs out or the server stops.
func (s *Service) Follow(ctx context.Context, by *access.Caller, after int64, patience time.Duration, send func(change.Entry) error) (_ int64, err error) {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	size := after
	for p := range s.pulse.Pulses(waiting) {
		if size = p.LogSize; size > after {
			break
		}
	}
	for after < size && err == nil && waiting.Err() == nil {
		after, err = s.sendNext(ctx, by, after, size, send)
	}
	return after, err
}

func (s *Service) sendNext(ctx context.Context, by *access.Caller, after, size int64, send func(change.Entry) error) (reached int64, _ error) {
	defer memory.Mark(ctx)()
	entry, recent, err := s.pulse.Recent(ctx, after+1, size)
	entries := []change.Entry{entry}
	if err == nil && !recent {
		entries, err = s.store.Entries(ctx, by.Reach(), after, 200)
	}
	reached = size
	for i := 0; i < len(entries) && err == nil; i++ {
		if entry, reached = entries[i], entries[i].Position; by.SeesEvent(entry.Event) {
			entry.Event = by.TellEvent(entry.Event)
			err = send(entry)
		}
	}
	return reached, err
}
