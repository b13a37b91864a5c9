package httpapi

import (
	"context"
	"strconv"

	"github.com/amend/amend/internal/store"
)

func (h *handlers) ListEvents(ctx context.Context, r ListEventsRequestObject) (ListEventsResponseObject, error) {
	position := strconv.FormatInt(r.Params.After, 10)
	if err := readCursor(r.Params.Cursor, "events", &position); err != nil {
		return nil, err
	}
	after, err := strconv.ParseInt(position, 10, 64)
	if err != nil {
		return nil, errBadCursor
	}
	entries, next, err := h.service.Events(ctx, caller(ctx), after, orDefault(r.Params.Limit, defaultLimit))
	page := ListEvents200JSONResponse{Items: each(entries, func(e store.Entry) Event { return *fromCore[Event](&e) })}
	if next > 0 {
		page.NextCursor = makeCursor("events", strconv.FormatInt(next, 10))
	}
	return page, err
}
