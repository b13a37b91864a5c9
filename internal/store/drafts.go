package store

import (
	"context"
	"time"

	"github.com/amend/amend/internal/store/db"
)

// A Draft is what one person has typed into the console. It is kept encrypted, for eight hours.
type Draft struct {
	ActorID, ID string
	// Place, if set, is the page that shows it again.
	Place   string
	Content []byte
	// Result is set once it is closed. It then has no content, and cannot be saved again.
	Result  string
	SavedAt time.Time
}

func (d Draft) purpose() string { return "draft " + d.ID + " of " + d.ActorID }

// SaveDraft makes or replaces a draft.
func (s *Store) SaveDraft(ctx context.Context, d Draft) error {
	return s.q.SaveDraft(ctx, db.SaveDraftParams{ActorID: d.ActorID, ID: d.ID, Place: d.Place, Content: s.Wrap(d.purpose(), d.Content)})
}

// Draft returns the one with an id, or the newest open one of a place, or ErrNotFound.
func (s *Store) Draft(ctx context.Context, actorID, id, place string) (Draft, error) {
	row, err := s.q.GetDraft(ctx, actorID, id, place)
	d := Draft{ActorID: actorID, ID: row.ID, Place: row.Place, Result: row.Result, SavedAt: row.SavedAt}
	if err == nil && d.Result == "" {
		d.Content, err = s.Unwrap(d.purpose(), row.Content)
	}
	return d, err
}

// CloseDraft forgets a draft's content, and keeps what became of it.
func (s *Store) CloseDraft(ctx context.Context, actorID, id, result string) error {
	return s.q.CloseDraft(ctx, actorID, id, result)
}

// DeleteOldDrafts deletes those whose time is up.
func (s *Store) DeleteOldDrafts(ctx context.Context) error { return s.q.DeleteOldDrafts(ctx) }
