package arm

import (
	"time"

	"github.com/amend/amend/internal/platform"
)

// A class is one of ARM's two limits on a subscription.
type class int

const (
	reads class = iota
	writes
)

func (c class) String() string { return [...]string{"read", "write"}[c] }

// ARM's published token buckets. Its headers can show that one is larger.
var (
	bucketSize = [2]float64{250, 200}
	refillRate = [2]float64{25, 10} // a second
)

// A claim asks for requests. It is granted only if it leaves each bucket at its
// floor, which is how one kind of work goes ahead of another.
type claim struct {
	take, floor [2]float64
	// Claims that are refused wait in their line, gap apart, so that a backlog does not come back all at once.
	line string
	gap  time.Duration
	// rationed is true for callers' own reads.
	rationed bool
}

// Finishing goes ahead of starting, and a single change ahead of a rollout. The
// lowest floors are a margin for requests that reach ARM in another order.
var (
	startClaims = map[platform.Priority]claim{
		platform.Urgent: {take: [2]float64{0, 1}, floor: [2]float64{10, 2}, line: "start", gap: 100 * time.Millisecond},
		platform.Bulk:   {take: [2]float64{0, 1}, floor: [2]float64{30, 6}, line: "bulk start", gap: 100 * time.Millisecond},
	}
	readClaims = map[platform.Priority]claim{
		platform.Urgent:      {take: [2]float64{1, 0}, floor: [2]float64{5, 0}, line: "read", gap: 80 * time.Millisecond},
		platform.Interactive: {take: [2]float64{1, 0}, floor: [2]float64{12, 0}, line: "caller", rationed: true},
		platform.Listing:     {take: [2]float64{1, 0}, floor: [2]float64{20, 0}, line: "list", gap: 100 * time.Millisecond, rationed: true},
		platform.Bulk:        {take: [2]float64{1, 0}, floor: [2]float64{25, 0}, line: "bulk read", gap: 80 * time.Millisecond},
		platform.Background:  {take: [2]float64{1, 0}, floor: [2]float64{100, 0}, line: "scan", gap: 40 * time.Millisecond},
	}
	furtherRead = claim{take: [2]float64{1, 0}, floor: [2]float64{2, 0}, line: "read", gap: 80 * time.Millisecond}
	writeClaim  = claim{take: [2]float64{0, 1}, floor: [2]float64{0, 1}, line: "write", gap: 100 * time.Millisecond}

	// scarceBelow is the number of reads under which each priority saves them.
	scarceBelow = map[platform.Priority]float64{platform.Urgent: 15, platform.Bulk: 200}
)

// Once fewer than rationBelow reads are left, callers' own come out of a smaller bucket too, which leaves the rest for changes.
const rationBelow, rationSize, rationRate = 60, 25, 10

// An account is what Amend reckons is left of one subscription's limits. It is
// shared between replicas under its JSON names, and its times are on their shared clock.
type account struct {
	Buckets [2]bucket `json:"buckets"`
	// Rationed is how much of the callers' ration is spent.
	Rationed float64              `json:"rationed,omitzero"`
	At       time.Time            `json:"at"`
	Lines    map[string]time.Time `json:"lines,omitempty"`
}

type bucket struct {
	// Spent is how far it is from its published size, so the zero bucket is full. It is negative in one that is larger.
	Spent float64 `json:"spent"`
	// Taken counts every request.
	Taken        float64   `json:"taken"`
	BlockedUntil time.Time `json:"blockedUntil,omitzero"`
}

func (a *account) left(c class) float64 { return bucketSize[c] - a.Buckets[c].Spent }

func (a *account) refill(now time.Time) {
	if !now.After(a.At) {
		return
	}
	for c := range a.Buckets {
		b := &a.Buckets[c]
		b.Spent = max(b.Spent-now.Sub(a.At).Seconds()*refillRate[c], min(b.Spent, 0))
	}
	a.Rationed, a.At = max(a.Rationed-now.Sub(a.At).Seconds()*rationRate, 0), now
}

// take grants a claim, or returns how long to wait and which limit is in the way.
func (a *account) take(c claim) (wait time.Duration, limit class) {
	for class := range class(2) {
		if c.take[class]+c.floor[class] == 0 {
			continue
		}
		short := c.take[class] + c.floor[class] - a.left(class)
		if w := max(time.Duration(short/refillRate[class]*float64(time.Second)), a.Buckets[class].BlockedUntil.Sub(a.At)); w > wait {
			wait, limit = w, class
		}
	}
	rationed := c.rationed && a.left(reads) < rationBelow
	if rationed {
		wait = max(wait, time.Duration((a.Rationed+1-rationSize)/rationRate*float64(time.Second)))
	}
	if wait > 0 {
		if a.Lines == nil {
			a.Lines = map[string]time.Time{}
		}
		wait = max(wait, a.Lines[c.line].Sub(a.At))
		a.Lines[c.line] = a.At.Add(wait + c.gap)
		return wait, limit
	}
	if a.left(reads) > bucketSize[reads]/2 && a.left(writes) > bucketSize[writes]/2 {
		a.Lines = nil // whoever was in line has gone, or can be served at once
	}
	if rationed {
		a.Rationed++
	}
	for class := range a.Buckets {
		a.Buckets[class].Spent += c.take[class]
		a.Buckets[class].Taken += c.take[class]
	}
	return 0, limit
}

// inFlight allows for requests that were granted before one that ARM has answered, and reach it later.
const inFlight = 32

// correct takes in what ARM said was left when it answered a request, which was
// granted when the bucket's count was taken. Other programs may use the same identity.
func (a *account) correct(c class, remaining, taken float64) {
	b := &a.Buckets[c]
	least := remaining - max(b.Taken-taken, 0) - inFlight
	b.Spent = bucketSize[c] - min(max(a.left(c), least), remaining+1) // ARM rounds down
}
