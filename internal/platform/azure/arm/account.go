package arm

import (
	"slices"
	"time"

	"github.com/amend/amend/internal/platform"
)

// A class is one of ARM's limits on a subscription.
type class int

const (
	reads class = iota
	writes
	// lists are those of a site's settings. Their window is not known, so it is taken to be an hour in every cloud.
	lists
	classes
)

func (c class) String() string { return [...]string{"read", "write", "list"}[c] }

// limits are what ARM publishes for each class. Its headers can show that one is larger.
type limits struct {
	size [classes]float64
	// rate is how many come back each second. Without one, each comes back an hour after it was taken.
	rate [classes]float64
}

// The public cloud has token buckets, and the others a number of requests for each hour.
var (
	tokenBuckets = limits{size: [classes]float64{250, 200, 12_000}, rate: [classes]float64{25, 10}}
	hourlyLimits = limits{size: [classes]float64{12_000, 1200, 12_000}}
)

// A claim asks for requests. It is granted only if it leaves each bucket at its floor, which
// is how one kind of work goes ahead of another. Floors are for token buckets, and scaled to other limits.
type claim struct {
	take, floor [classes]float64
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
		platform.Urgent: {take: [classes]float64{0, 1}, floor: [classes]float64{7, 2}, line: "start", gap: 100 * time.Millisecond},
		platform.Bulk:   {take: [classes]float64{0, 1}, floor: [classes]float64{16, 6, 2500}, line: "bulk start", gap: 100 * time.Millisecond},
	}
	readClaims = map[platform.Priority]claim{
		platform.Urgent:      {take: [classes]float64{1, 0}, floor: [classes]float64{4, 0}, line: "read", gap: 80 * time.Millisecond},
		platform.Interactive: {take: [classes]float64{1, 0}, floor: [classes]float64{7, 0}, line: "caller", rationed: true},
		platform.Listing:     {take: [classes]float64{1, 0}, floor: [classes]float64{10, 0}, line: "list", gap: 100 * time.Millisecond, rationed: true},
		platform.Bulk:        {take: [classes]float64{1, 0}, floor: [classes]float64{13, 0}, line: "bulk read", gap: 40 * time.Millisecond},
		platform.Background:  {take: [classes]float64{1, 0}, floor: [classes]float64{100, 0}, line: "scan", gap: 40 * time.Millisecond},
	}
	// listFloors leave the most to changes that have begun, since each takes dozens.
	listFloors = map[platform.Priority]float64{platform.Bulk: 300, platform.Interactive: 3000, platform.Listing: 3000, platform.Background: 6000}

	furtherRead = claim{take: [classes]float64{1, 0}, floor: [classes]float64{2, 0}, line: "read", gap: 80 * time.Millisecond}
	lastRead    = claim{take: [classes]float64{1, 0}, floor: [classes]float64{19, 0}, line: "last read", gap: 80 * time.Millisecond}
	writeClaim  = claim{take: [classes]float64{0, 1}, floor: [classes]float64{0, 1}, line: "write", gap: 100 * time.Millisecond}

	// scarceBelow is the number of reads under which each priority saves them.
	scarceBelow = map[platform.Priority]float64{platform.Urgent: 8, platform.Bulk: 230, platform.Background: 100}
)

// Once fewer than rationBelow reads are left, callers' own come out of a smaller bucket too, which leaves the rest for changes.
const rationBelow, rationSize, rationRate = 60, 25, 10

// An account is what Amend reckons is left of one subscription's limits. It is
// shared between replicas under its JSON names, and its times are on their shared clock.
type account struct {
	limits
	Buckets [classes]bucket `json:"buckets"`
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
	// Minutes says, under an hourly limit, when what is Spent was taken, oldest first.
	Minutes []minute `json:"minutes,omitempty"`
}

type minute struct {
	Start time.Time `json:"start"`
	Spent float64   `json:"spent"`
}

func (a *account) left(c class) float64 { return a.size[c] - a.Buckets[c].Spent }

func (a *account) scale(c class) float64 { return a.size[c] / tokenBuckets.size[c] }

func (a *account) refill(now time.Time) {
	if !now.After(a.At) {
		return
	}
	for c := range a.Buckets {
		b := &a.Buckets[c]
		if b.Spent = max(b.Spent-now.Sub(a.At).Seconds()*a.rate[c], min(b.Spent, 0)); a.rate[c] == 0 {
			b.age(a.At, now)
		}
	}
	a.Rationed, a.At = max(a.Rationed-now.Sub(a.At).Seconds()*rationRate, 0), now
}

// age gives back what was taken over an hour ago, which is safe whenever ARM's own hour begins.
// First it puts what has been spent since it last ran in the minute of then, or takes what has been given back from the oldest.
func (b *bucket) age(then, now time.Time) {
	unplaced := max(b.Spent, 0)
	for _, m := range b.Minutes {
		unplaced -= m.Spent
	}
	if start := then.Truncate(time.Minute); unplaced > 0 {
		if len(b.Minutes) == 0 || !b.Minutes[len(b.Minutes)-1].Start.Equal(start) {
			b.Minutes = append(b.Minutes, minute{Start: start})
		}
		b.Minutes[len(b.Minutes)-1].Spent += unplaced
	}
	for i := range b.Minutes {
		m := &b.Minutes[i]
		returned := min(m.Spent, max(-unplaced, 0))
		if m.Spent, unplaced = m.Spent-returned, unplaced+returned; now.Sub(m.Start) > time.Hour+time.Minute {
			b.Spent, m.Spent = b.Spent-m.Spent, 0
		}
	}
	b.Minutes = slices.DeleteFunc(b.Minutes, func(m minute) bool { return m.Spent <= 0 })
}

// timeFor returns how long to wait until some more requests are left.
func (a *account) timeFor(c class, short float64) time.Duration {
	if a.rate[c] > 0 {
		return time.Duration(short / a.rate[c] * float64(time.Second))
	} else if short > 0 {
		return time.Minute
	}
	return 0
}

// take grants a claim, or returns how long to wait and which limit is in the way.
func (a *account) take(c claim) (wait time.Duration, limit class) {
	for class := range classes {
		if c.take[class]+c.floor[class] == 0 {
			continue
		}
		short := c.take[class] + c.floor[class]*a.scale(class) - a.left(class)
		if w := max(a.timeFor(class, short), a.Buckets[class].BlockedUntil.Sub(a.At)); w > wait {
			wait, limit = w, class
		}
	}
	rationed := c.rationed && a.left(reads) < rationBelow*a.scale(reads)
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
	if a.left(reads) > a.size[reads]/2 && a.left(writes) > a.size[writes]/2 {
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
	b.Spent = a.size[c] - min(max(a.left(c), least), remaining+1) // ARM rounds down
}
