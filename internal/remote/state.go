// Package remote is the vocabulary in which any platform reports on a workload:
// what a read found, how a write is going, its health, and what went wrong.
// It does no I/O. Package platform has the interface that fetches these.
package remote

import (
	"strings"
	"time"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/workload"
)

// A Target identifies a workload.
type Target struct {
	// Ref is the reference as shown, and Key the one spelling of it that is compared.
	Ref, Key string
	Name     string
	Platform string
	Kind     string
}

// State is what a read found.
type State struct {
	Target   Target
	Workload workload.Workload
	// Owner is nil when nothing is known to deploy the workload.
	Owner *owner.Owner
	// Version changes with every write, by anyone. It is only compared for equality.
	Version string
	// Modified is when that write was accepted, on the platform's clock. It is zero where reads cannot lag.
	Modified time.Time
	// Revision names the newest rollout, and is empty where there are none.
	Revision string
	// Host is where it takes requests, if the platform says. RevisionHost is set where those may miss the newest revision, and reaches that alone.
	Host, RevisionHost string
	// ModifiedBy is who last wrote it, if the platform says.
	ModifiedBy string
	// A platform has tags, whose names ignore case, or labels.
	Tags, Labels map[string]string
	// CameUp is true when the resource itself says that its newest revision has been ready. It may have failed since.
	CameUp bool
	// Images are the containers', in order.
	Images []string
	// Busy is true while a write is in progress. Workload then shows what was submitted.
	Busy bool
	// BusyWith says what else it is busy with, if not a plain write.
	BusyWith string
	// InPlace is true where there are no revisions and no lock. A write is then made in parts, each after a read
	// of the adapter's own, and restarts the one process some time later.
	InPlace bool
	// Deploys is true where a write starts a deployment, after a read of the adapter's own. Any new deployment is a restart, and leaves no mark of one.
	Deploys bool
	// GoesBack is true if the platform returns by itself to an earlier revision when a deployment fails. Retreat is set if it says that it last did so.
	GoesBack bool
	Retreat  *Retreat
	// Sticky are the variables that stay when it changes places with another, as it last did in Swap.
	Sticky []string
	Swap   Swap
	// Failed is true when the last write failed. Workload may still show what was submitted.
	Failed bool
	// Cleanups are those that this workload can need.
	Cleanups []CleanupKind
	// Traffic is where requests go, if that can be another revision than the newest.
	Traffic []Route
	// Uses are the secrets and ConfigMaps that it reads.
	Uses []Use
	// Shared is true for a target that runs nothing itself. Its Readers, which need Need.Users, run its values.
	Shared  bool
	Readers []Reader
	// Revisions need Need.Users. They use what is to be edited, and go on running beside a new one.
	Revisions []Revision
	// SecretValues need Need.Values. They are those of all its secrets, by name, and serve only to scrub text and to tell two reads apart.
	SecretValues []string
}

// A Retreat is a platform's own rollback.
type Retreat struct {
	// At is on the clock of Modified, and Why is in the platform's words, which quote no value.
	At  time.Time
	Why string
	// From is what it gave up on, as far as that can be told.
	From workload.Workload
}

// A Swap is an exchange of settings between two targets.
type Swap struct {
	At time.Time
	// Of names both, in words.
	Of string
}

// ReadsAgain reports whether the adapter makes a read of its own just before a write, so that the age of this one does not matter.
func (s State) ReadsAgain() bool { return s.InPlace || s.Deploys }

// Tag returns the value of a tag, whose name may be in any letter case.
func (s State) Tag(name string) (value string, found bool) {
	for tag, value := range s.Tags {
		if strings.EqualFold(tag, name) {
			return value, true
		}
	}
	return "", false
}

// Author returns who or what has written the target since a time on its platform's clock, as far as that says.
func (s State) Author(since time.Time) string {
	switch {
	case !s.Swap.At.IsZero() && s.Swap.At.Equal(s.Modified):
		return "a swap of " + s.Swap.Of
	case s.Swap.At.After(since):
		return "a swap of " + s.Swap.Of + ", or a write after it"
	}
	return s.ModifiedBy
}

// A Revision is one of several that are active.
type Revision struct {
	Name   string
	Broken bool
}

// A Route sends a revision a percentage of the requests, and all those for a label.
type Route struct {
	Revision, Label string
	Weight          int
}

// MaxReadLag is the most that reads are taken to lag. After it, one that
// still seems old is believed, since the platform's clock may have been set back.
const MaxReadLag = 10 * time.Minute

// A Watermark is the newest that a target is known to have been: it was
// Modified then on its platform's clock, as was learned At a time on Amend's.
type Watermark struct{ Modified, At time.Time }

// Outdates reports whether a read is older than the watermark, and so is no read at all.
func (w Watermark) Outdates(s State, now time.Time) bool {
	return !s.Modified.IsZero() && s.Modified.Before(w.Modified) && now.Sub(w.At) < MaxReadLag
}

// With returns the watermark after a read that it does not outdate.
func (w Watermark) With(modified, now time.Time) Watermark {
	if modified.IsZero() || modified.Equal(w.Modified) {
		return w
	}
	return Watermark{Modified: modified, At: now}
}

// Progress is how far a write has come.
type Progress struct {
	// Operation is what to poll. It may hold a signature: store it, never
	// log it. When it is empty and Done is false, only reading can tell more.
	Operation string
	Done      bool
	// Failure is the platform's reason, when the write is done and failed.
	Failure string
	// Crossed is true when the answer shows that another write came between the last read and this one. It can come with an error.
	Crossed bool
	// CorrelationID names the write in the platform's own logs.
	CorrelationID string
	// RetryAfter is how long the platform asks to be left alone.
	RetryAfter time.Duration
}

// A CleanupKind is something that a write leaves to be done.
type CleanupKind int

const (
	// ReleaseFields gives up Amend's claim on fields, where the platform records who set each.
	ReleaseFields CleanupKind = iota
	// Unblock removes what keeps a mended workload from recovering by itself.
	Unblock
	// RestartRevisions restarts revisions that run beside the newest.
	RestartRevisions
	// Deactivate switches off a revision that the platform would leave running.
	Deactivate
)

// A Cleanup asks for one of those.
type Cleanup struct {
	Kind CleanupKind
	// Keys are the fields to release.
	Keys []workload.Key
	// Revisions are those to restart or deactivate. One that is not known is empty.
	Revisions []string
}

// A SharedBudget is the state of a request limit as replicas share it.
type SharedBudget struct {
	// Swapped is false when another replica had changed it first.
	Swapped bool
	Version int64
	State   []byte
	// Now is on the clock that they share.
	Now time.Time
}

// A Lack is some rights that Amend has not been given.
type Lack struct {
	// Feature is what they are for. It is empty for those that every change needs.
	Feature string
	Rights  []string
	// Remedy is the command that gives them.
	Remedy string
}
