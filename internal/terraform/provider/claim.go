package provider

import (
	"context"
	"net/http"
	"strconv"
	"sync"

	"github.com/amend/amend/client"
)

// When a resource is renamed, or replaced under create_before_destroy, the new one
// adopts the setting and the old one must then leave it alone. So each creation is
// labelled as a claim, and a resource remembers the newest claim of its own time.
const (
	claimLabel = "terraform"
	claimValue = "create"
	claimKey   = "claim"
)

// turns keeps one run from creating and destroying a setting at the same time.
var turns sync.Map

func takeTurn(id string) (done func()) {
	turn, _ := turns.LoadOrStore(id, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	return turn.(*sync.Mutex).Unlock
}

// newestClaim returns the id of the last change by which a resource took the setting on, in the form that private state takes.
func (s server) newestClaim(ctx context.Context, p placement, name string) ([]byte, error) {
	params := &client.ListChangesParams{Target: p.TargetRef.ValueString(), Name: name,
		Label: []string{claimLabel + "=" + claimValue}, State: new(client.StateSucceeded)}
	page, err := client.Retry[client.ChangeList](ctx, func() (*http.Response, error) { return s.amend.ListChanges(ctx, params) })
	if err != nil {
		return nil, err
	}
	for _, c := range page.Items {
		if c.Operations[0].Container == p.Container.ValueString() {
			return claimOf(c.ID), nil
		}
	}
	return claimOf(""), nil
}

// claimOf returns a form that sorts as changes do, by time.
func claimOf(changeID string) []byte { return []byte(strconv.Quote(changeID)) }
