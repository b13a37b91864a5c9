package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

const (
	// A stream ends after streamLife, and its reader reconnects, so that its token and grants are checked again.
	streamLife   = 5 * time.Minute
	streamPoll   = 200 * time.Millisecond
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

// streamEvents reads the log a page at a time, at the reader's pace, so a slow one holds only that page.
func (h *handlers) streamEvents(ctx context.Context, w *stream, after int64) error {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	for ends := time.Now().Add(streamLife); time.Now().Before(ends); {
		entries, reached, more, err := h.service.Events(ctx, caller(ctx), after, 200)
		if err != nil {
			return err
		}
		for _, e := range entries {
			data, _ := json.Marshal(viewEvent(e))
			fmt.Fprintf(w, "id: %d\ndata: %s\n\n", e.Position, data)
		}
		if after = reached; time.Since(w.wroteAt) > keepAlive {
			fmt.Fprint(w, ": waiting\n\n")
		}
		if err := w.flush(); err != nil {
			return err
		}
		if !more && !h.service.Sleep(ctx, streamPoll) {
			break
		}
	}
	return nil
}

// A stream is a reply of any length, which is given up only when its reader stalls.
type stream struct {
	http.ResponseWriter
	wroteAt time.Time
}

func (s *stream) Write(p []byte) (int, error) {
	s.wroteAt = time.Now()
	_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(s.wroteAt.Add(stallTimeout)) // net/http supports it
	return s.ResponseWriter.Write(p)
}

func (s *stream) flush() error { return http.NewResponseController(s.ResponseWriter).Flush() }

// streamed is a reply that a function writes.
type streamed func(*stream) error

func (f streamed) write(w http.ResponseWriter) error {
	s := &stream{ResponseWriter: w}
	err := f(s)
	if err != nil && !s.wroteAt.IsZero() {
		panic(http.ErrAbortHandler) // it is too late for a problem, and the reader must not take a part for the whole
	}
	return err
}

func (f streamed) VisitListEventsResponse(w http.ResponseWriter) error  { return f.write(w) }
func (f streamed) VisitListChangesResponse(w http.ResponseWriter) error { return f.write(w) }
