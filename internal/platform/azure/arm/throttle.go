package arm

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
)

// A Ledger keeps each subscription's account where every replica sees it.
type Ledger interface {
	// SwapBudget stores state unless the stored version is another, and returns what is then stored.
	SwapBudget(ctx context.Context, name string, version int64, state []byte) (remote.SharedBudget, error)
}

// ledgerPatience is how long the ledger gets to answer, and how long a replica then reckons alone.
const ledgerPatience = 2 * time.Second

var remainingHeaders = [classes][]string{
	{"x-ms-ratelimit-remaining-subscription-reads", "x-ms-ratelimit-remaining-subscription-global-reads"},
	{"x-ms-ratelimit-remaining-subscription-resource-requests", "x-ms-ratelimit-remaining-subscription-writes", "x-ms-ratelimit-remaining-subscription-global-writes"},
	{"x-ms-ratelimit-remaining-subscription-resource-requests"},
}

// throttle is the pipeline's policy that keeps each call within its subscription's budget.
type throttle struct {
	metrics *metrics
	ledger  Ledger
	limits  limits
	budgets sync.Map // by subscription
}

// budgetOf returns the budget for an ARM id or path.
func (t *throttle) budgetOf(path string) *budget {
	_, rest, _ := strings.Cut(strings.ToLower(path), "/subscriptions/")
	subscription, _, _ := strings.Cut(rest, "/")
	b, _ := t.budgets.LoadOrStore(subscription, &budget{throttle: t, name: subscription})
	return b.(*budget)
}

func (t *throttle) Do(req *policy.Request) (*http.Response, error) {
	ctx := req.Raw().Context()
	b, reservation := t.budgetOf(req.Raw().URL.Path), platform.ReservationOf(ctx)
	class, c := reads, readClaims[reservation.Priority]
	if strings.HasSuffix(req.Raw().URL.Path, "/list") && req.Raw().Method == http.MethodPost {
		class, c = lists, claim{take: [classes]float64{lists: 1}, floor: [classes]float64{lists: listFloors[reservation.Priority]}, line: "settings"}
	} else if req.Raw().Method != http.MethodGet {
		class, c = writes, writeClaim
	} else if reservation.Begun && reservation.Priority != platform.Interactive && !reservation.Priority.Patient() {
		c = furtherRead
	} else if reservation.CanWait && reservation.Priority == platform.Bulk {
		c = lastRead
	}
	if (req.Raw().Method == http.MethodPatch || req.Raw().Method == http.MethodPut) && reservation.Reserved {
		reservation.Reserved = false
	} else if err := b.take(c); err != nil {
		return nil, err
	}
	reservation.Begun = true
	granted := b.view()
	resp, err := req.Next()
	if err == nil {
		b.learn(class, granted, resp)
	}
	return resp, err
}

// A budget implements platform.Budget. It swaps the whole account, so no replica ever holds a lock that another waits for.
type budget struct {
	*throttle
	name string

	mu sync.Mutex
	// edits wait for the next swap, and swapping is true while one is under way.
	edits    []edit
	swapping bool
	state    []byte
	version  int64
	// skew is how far the shared clock is ahead of this one.
	skew       time.Duration
	aloneUntil time.Time
}

// view returns the account as this replica last knew it, brought up to now.
func (b *budget) view() (a account) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = json.Unmarshal(b.state, &a) // none is a full one
	a.limits = b.limits
	a.refill(time.Now().Add(b.skew))
	return a
}

// An edit may be applied several times, each to a newer account. Only the last counts.
type edit struct {
	apply func(*account)
	done  chan struct{}
}

// update has an edit made, and returns a channel that is closed when it has been.
// Edits that come together share a swap, so that a distant database does not put the calls in a queue.
func (b *budget) update(apply func(*account)) <-chan struct{} {
	e := edit{apply, make(chan struct{})}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.edits = append(b.edits, e); !b.swapping {
		b.swapping = true
		go func() {
			for edits := b.nextEdits(); edits != nil; edits = b.nextEdits() {
				b.swap(edits)
			}
		}()
	}
	return e.done
}

func (b *budget) nextEdits() (edits []edit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edits, b.edits, b.swapping = b.edits, nil, b.edits != nil
	return edits
}

// swap applies edits to the newest account, as often as it takes.
func (b *budget) swap(edits []edit) {
	ctx, cancel := context.WithTimeout(context.Background(), ledgerPatience)
	defer cancel()
	for swapped := false; !swapped; {
		a := b.view()
		for _, e := range edits {
			e.apply(&a)
		}
		state, _ := json.Marshal(a) // it holds only numbers and times
		stored := remote.SharedBudget{Swapped: true, Version: b.version, State: state, Now: time.Now().Add(b.skew)}
		if b.ledger != nil && time.Now().After(b.aloneUntil) {
			if shared, err := b.ledger.SwapBudget(ctx, b.name, b.version, state); err == nil {
				stored = shared
			} else {
				b.aloneUntil = time.Now().Add(ledgerPatience)
			}
		}
		b.mu.Lock()
		swapped, b.state, b.version, b.skew = stored.Swapped, stored.State, stored.Version, time.Until(stored.Now)
		b.mu.Unlock()
	}
	for _, e := range edits {
		close(e.done)
	}
}

func (b *budget) take(c claim) error {
	var wait time.Duration
	var limit class
	if <-b.update(func(a *account) { wait, limit = a.take(c) }); wait == 0 {
		return nil
	}
	b.metrics.held.WithLabelValues(limit.String()).Inc()
	return &remote.Error{Class: remote.Transient, Code: remote.CodeThrottled, RetryAfter: wait,
		Detail: "ARM's throttle has no " + limit.String() + " to spare in this subscription"}
}

// learn corrects the account by a reply, if that tells of more than a rounding.
func (b *budget) learn(c class, granted account, resp *http.Response) {
	if resp.StatusCode == http.StatusTooManyRequests {
		if body, _ := runtime.Payload(resp); isLock(body) { // it is kept for the caller, who meets any error again
			return
		}
		b.metrics.throttled.WithLabelValues(c.String()).Inc()
		<-b.update(func(a *account) {
			a.Buckets[c].BlockedUntil = a.At.Add(max(cmp.Or(retryAfter(resp.Header), time.Second), a.Buckets[c].BlockedUntil.Sub(a.At)))
		})
		return
	}
	remaining := -1.0
	for _, name := range remainingHeaders[c] {
		if n, err := strconv.ParseUint(resp.Header.Get(name), 10, 32); err == nil && (remaining < 0 || float64(n) < remaining) {
			remaining = float64(n)
		}
	}
	now := b.view()
	if reckoned := now.left(c); remaining >= 0 && (remaining < reckoned-2 || remaining > granted.left(c)+2*inFlight) {
		b.update(func(a *account) { a.correct(c, remaining, granted.Buckets[c].Taken) })
	}
}

func (b *budget) Name() string { return b.name }

func (b *budget) Reserve(ctx context.Context) error {
	reservation := platform.ReservationOf(ctx)
	err := b.take(startClaims[reservation.Priority])
	reservation.Begun, reservation.Reserved = err == nil, err == nil
	return err
}

func (b *budget) Release(ctx context.Context) {
	if reservation := platform.ReservationOf(ctx); reservation.Reserved {
		reservation.Reserved = false
		b.update(func(a *account) { a.Buckets[writes].Spent -= min(max(a.Buckets[writes].Spent, 0), 1) })
	}
}

func (b *budget) Scarce(p platform.Priority) bool {
	a := b.view()
	return a.left(reads) < scarceBelow[p]*a.scale(reads)
}
