package batch

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

// Facts are what one visit has learned.
type Facts struct {
	Now    time.Time
	Target change.Target
	// Frozen is why a policy allows no change now, if one does. A rollback is not held to it.
	Frozen *change.Failure
	// Forbids returns why a policy does not let a variable be set so, or nil.
	Forbids func(workload.Operation) *change.Failure
	// Checks are those that the operator has for the target now.
	Checks []check.Check
	// Scarce is true when the visit should read as little as it can. UsualTime is how long after a write one read is likely to find it healthy.
	Scarce    bool
	UsualTime time.Duration
	// Contended is true when other work is short of reads, though this visit may not be.
	Contended bool
	// Hash is keyed. Given the target's id, it returns the ETag.
	Hash func(scope string, w workload.Workload) string

	// Modified is the latest that the visit's earlier reads have shown.
	Modified time.Time

	// Each of the rest answers an Action, and is nil until then.
	Loaded           *Loaded
	Reserved         *Answer[struct{}]
	Read             *Reading
	Baseline, Health *Answer[remote.Health]
	Readings         *Answer[map[string]check.Reading]
	// These two have an entry for each reference that was asked for. A restart that was never made has no ID.
	ReaderHealth *Answer[[]remote.Health]
	Restarts     *Answer[[]change.Change]
	// Gathered has warnings of what could not be read.
	Gathered     *Answer[[]workload.Warning]
	Sent, Polled *Answer[remote.Progress]
	Cleaned      [remote.Deactivate + 1]*Answer[string]
}

// An Answer is the outcome of a call to the platform.
type Answer[T any] struct {
	Value T
	Err   *remote.Error
	// At is when it came.
	At time.Time
}

// Loaded has what the target has to do.
type Loaded struct {
	// Changes are, in order, those that are running, the urgent ones and, if the State Yields, the head of the queue.
	Changes []*change.Change
	// Causes are the changes that any of those are CausedBy.
	Causes []*change.Change
	// Halted is true when one that is running belongs to a rollout that is not running. It is only needed for an open batch that MayFold.
	Halted bool
}

// A Reading is the latest read of the target. Its Snapshot is nil if that failed.
type Reading struct {
	Snapshot remote.Reviewer
	Err      *remote.Error
	Began    time.Time
	// Again is true if the visit has read the target before.
	Again bool
	// Opened is true once it has been completed.
	Opened bool
	// Listed is true if it comes from a list. The next is due in NextList, and without a Snapshot it is to be waited for.
	Listed   bool
	NextList time.Duration
	// Input needs its Terraform only when the State MayFold.
	Input remote.ReviewInput
}

// BeginRead puts an empty reading in place of the latest.
func (f *Facts) BeginRead(now time.Time) {
	again := f.Read != nil && !f.Read.Listed
	if again && f.Read.Snapshot != nil && f.Read.Snapshot.State().Modified.After(f.Modified) {
		f.Modified = f.Read.Snapshot.State().Modified
	}
	f.Read, f.Health = &Reading{Began: now, Again: again}, nil
}

// Committed brings the loaded changes up to date with a decision that has been committed.
func (f *Facts) Committed(d Decision) {
	for _, moved := range d.Changes {
		f.Loaded.Changes[slices.IndexFunc(f.Loaded.Changes, func(c *change.Change) bool { return c.ID == moved.ID })] = moved
	}
}

// Scrubbed returns the facts with the target's secrets taken out of all that the platform
// said. Decide copies those words into what is stored, so it is given no others.
func (f Facts) Scrubbed() Facts {
	secrets := sync.OnceValue(f.Secrets)
	scrub := func(text *string) {
		if *text != "" {
			*text = secret.Scrub(*text, secrets())
		}
	}
	health := func(h *remote.Health) {
		if h.Status != remote.Healthy { // otherwise it is not used
			scrub(&h.Detail)
		}
		h.Restarts = maps.Clone(h.Restarts)
		for name, restart := range h.Restarts {
			scrub(&restart.Detail)
			h.Restarts[name] = restart
		}
	}
	progress := func(p *remote.Progress) { scrub(&p.Failure) }
	f.Baseline, f.Health = scrubbed(f.Baseline, scrub, health), scrubbed(f.Health, scrub, health)
	// Of other targets only the status is used.
	f.ReaderHealth = scrubbed(f.ReaderHealth, scrub, func(*[]remote.Health) {})
	f.Sent, f.Polled = scrubbed(f.Sent, scrub, progress), scrubbed(f.Polled, scrub, progress)
	for kind, answer := range f.Cleaned {
		f.Cleaned[kind] = scrubbed(answer, scrub, func(*string) {}) // what was done is in the adapter's own words
	}
	if f.Read != nil && f.Read.Err != nil {
		f.Read = &Reading{Err: new(*f.Read.Err), Began: f.Read.Began}
		scrub(&f.Read.Err.Detail)
	}
	return f
}

func scrubbed[T any](a *Answer[T], scrub func(*string), scrubValue func(*T)) *Answer[T] {
	if a == nil {
		return nil
	}
	a = new(*a)
	if scrubValue(&a.Value); a.Err != nil {
		a.Err = new(*a.Err)
		scrub(&a.Err.Detail)
	}
	return a
}

// Secrets returns the masked values of the target and of its changes.
func (f Facts) Secrets() []string {
	sensitive := f.Target.Sensitive
	var live remote.State
	var ops []workload.Operation
	var edits []workload.Edit
	if f.Read != nil && f.Read.Snapshot != nil {
		live = f.Read.Snapshot.State()
	}
	loaded := cmp.Or(f.Loaded, &Loaded{})
	for _, c := range loaded.Changes {
		sensitive = c.Target.Sensitive // read later than the target's, so they cover these changes
		ops, edits = append(ops, c.Operations...), append(edits, c.Edits...)
	}
	secrets := slices.Concat(sensitive.Among(live.Workload, ops, edits), live.SecretValues)
	for _, c := range loaded.Causes {
		secrets = append(secrets, c.Target.Sensitive.Among(workload.Workload{}, c.Operations, c.Edits)...)
	}
	return secrets
}
