package httpapi

import (
	"context"
	"encoding/json"
	"strconv"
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
	limit := orDefault(r.Params.Limit, defaultLimit)
	entries, err := h.service.Events(ctx, after, limit+1)
	if err != nil {
		return nil, err
	}
	page := ListEvents200JSONResponse{Items: make([]Event, min(len(entries), int(limit)))}
	for i := range page.Items {
		page.Items[i].Position = entries[i].Position
		if err := json.Unmarshal(entries[i].Body, &page.Items[i]); err != nil {
			return nil, err
		}
	}
	if len(entries) > len(page.Items) {
		page.NextCursor = makeCursor("events", strconv.FormatInt(page.Items[limit-1].Position, 10))
	}
	return page, nil
}
