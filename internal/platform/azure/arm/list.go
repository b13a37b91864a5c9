package arm

import (
	"context"
	"net/http"

	"github.com/amend/amend/internal/memory"
)

// List returns the items of every page of a collection. On an error it returns those it has so far.
func List[T any](ctx context.Context, c *Client, call Call) (items []T, err error) {
	err = EachPage(ctx, c, call, func(page []T) error {
		items = append(items, page...)
		return nil
	})
	return items, err
}

// EachPage visits the pages of a collection, and holds one at a time.
func EachPage[T any](ctx context.Context, c *Client, call Call, visit func([]T) error) (err error) {
	seen := map[string]bool{}
	for address := c.address(call); address != "" && !seen[address] && err == nil; {
		seen[address] = true
		address, err = visitPage(ctx, c, address, call.Action, visit)
	}
	return err
}

func visitPage[T any](ctx context.Context, c *Client, address, action string, visit func([]T) error) (next string, _ error) {
	defer memory.Mark(ctx)()
	reply, err := c.read(ctx, http.MethodGet, address)
	var page struct {
		Value    []T    `json:"value"`
		NextLink string `json:"nextLink"`
	}
	if err == nil {
		err = reply.decode(action, &page)
	}
	if err != nil {
		return "", err
	}
	return page.NextLink, visit(page.Value)
}
