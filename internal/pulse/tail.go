package pulse

import (
	"context"
	"slices"
	"sync"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
)

// The tail keeps this many pages of the log, each of at most so many events.
const tailPages, tailPageSize = 16, 200

// A tail is the end of the log, which a replica's streams share. The first to need a page fetches it.
type tail struct {
	mu sync.Mutex
	// pages have no gaps, and none is empty.
	pages [][]change.Entry
}

// Recent returns the entry at a position that the log has reached, unless that is too far back. Its parts are shared, and must not be edited.
func (r *Reader) Recent(ctx context.Context, position, logSize int64) (_ change.Entry, found bool, _ error) {
	t := &r.tail
	t.mu.Lock()
	defer t.mu.Unlock()
	next := int64(0)
	for _, page := range t.pages {
		if position < page[0].Position {
			return change.Entry{}, false, nil
		} else if next = page[0].Position + int64(len(page)); position < next {
			return page[position-page[0].Position], true, nil
		}
	}
	if logSize-position > tailPages*tailPageSize {
		return change.Entry{}, false, nil
	}
	page, err := r.store.Entries(memory.Exempt(ctx), change.Reach{}, position-1, tailPageSize)
	if err != nil || len(page) == 0 || page[len(page)-1].Position != position+int64(len(page))-1 { // a log with a gap has been tampered with
		return change.Entry{}, false, err
	} else if position != next {
		t.pages = nil
	}
	t.pages = append(slices.Delete(t.pages, 0, len(t.pages)/tailPages), page)
	return page[0], true, nil
}
