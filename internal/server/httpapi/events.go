package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/workload"
)

const (
	// A stream ends after streamLife, and its reader reconnects, so that its token and grants are checked again.
	streamLife = 5 * time.Minute

	keepAlive    = 15 * time.Second
	stallTimeout = 30 * time.Second
)

func viewEvent(e change.Entry) Event { return *workload.ToAPI[Event](&e) }

func (h *handlers) ListEvents(ctx context.Context, r ListEventsRequestObject) (ListEventsResponseObject, error) {
	after, err := readNumberCursor(r.Params.Cursor, "events", orDefault(r.Params.LastEventID, r.Params.After))
	if err != nil {
		return nil, err
	}
	if wantsStream(ctx) {
		return streamed(func(w *stream) error { return h.streamEvents(ctx, w, after) }), nil
	}
	entries, reached, more, err := h.service.Events(ctx, caller(ctx), after, orDefault(r.Params.Limit, defaultLimit))
	page := ListEvents200JSONResponse{Items: each(entries, viewEvent)}
	if more {
		page.NextCursor = makeCursor("events", strconv.FormatInt(reached, 10))
	}
	return page, err
}

// streamEvents follows the log at the reader's pace, so a slow one holds at most a page.
func (h *handlers) streamEvents(ctx context.Context, w *stream, after int64) (err error) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	send := func(e change.Entry) error {
		defer memory.Mark(ctx)()
		data, _ := json.Marshal(viewEvent(e))
		if err := memory.Charge(ctx, 3*len(data)); err != nil {
			return err
		}
		_, err := fmt.Fprintf(w, "id: %d\ndata: %s\n\n", e.Position, data)
		return err
	}
	for ends := time.Now().Add(streamLife); err == nil && ctx.Err() == nil && time.Now().Before(ends) && !h.service.Stopping(); {
		if time.Since(w.wroteAt) >= keepAlive {
			fmt.Fprint(w, ": waiting\n\n")
		}
		if err = w.flush(); err == nil {
			after, err = h.service.Follow(ctx, caller(ctx), after, keepAlive, send)
		}
	}
	return err
}
