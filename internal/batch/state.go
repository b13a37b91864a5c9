package batch

import (
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
)

// State is what one visit to a target leaves for the next. It is stored under its
// JSON names, as one flat object for each pointer, and its times are on the database's clock.
type State struct {
	// Batch is the open batch. Its changes are those that are applying or verifying.
	Batch   *Batch  `json:"batch,omitzero"`
	Blocked Blocked `json:",embed"`
	// Splits are ascending sequence numbers that no batch reaches across. They
	// halve a failed batch until the change at fault is alone.
	Splits []int64 `json:"splits,omitempty"`
	// Notes are the adapter's, and are stored beside the rest.
	Notes remote.Notes `json:"-"`
}

// Blocked is how long the platform has stood in the way.
type Blocked struct {
	Since   time.Time `json:"blockedSince,omitzero"`
	NextTry time.Time `json:"nextTry,omitzero"`
	// LateWrites counts the writes in a row whose read grew too old to send them.
	LateWrites int `json:"lateWrites,omitzero"`
}

// A Phase is how far a write has come.
type Phase string

// The phases.
const (
	Sending   Phase = "sending"
	Awaiting  Phase = "awaiting"
	Verifying Phase = "verifying"
)

// A Batch is a run of changes that share a write.
type Batch struct {
	Phase Phase `json:"phase"`
	// Since is when the phase began.
	Since     time.Time   `json:"since"`
	Gate      change.Gate `json:"gate"`
	Intent    Intent      `json:",embed"`
	Operation Operation   `json:",embed"`
	Result    Result      `json:",embed"`
	Watch     Watch       `json:",embed"`
	// Undo is set once the batch is being rolled back. The phase is then the rollback's.
	Undo *Undo `json:"undo,omitzero"`
}

// An Intent is what is known before a write is sent.
type Intent struct {
	// Writes is false when there was nothing to write, and Resent true when an earlier try had an unknown outcome.
	Writes bool `json:"wrote,omitzero"`
	Resent bool `json:"resent,omitzero"`
	// TemplateHash sums up what the write's revision is made from.
	TemplateHash string `json:"shape,omitzero"`
	// These three describe the target before the write.
	Version          string `json:"version,omitzero"`
	WasUnhealthy     bool   `json:"wasUnhealthy,omitzero"`
	PreviousRevision string `json:"previousRevision,omitzero"`
	// StaleRevision is one that the latest write must replace, so its health proves nothing.
	StaleRevision string `json:"staleRevision,omitzero"`
}

// An Operation is the latest write that the platform took.
type Operation struct {
	SentAt time.Time `json:"sentAt,omitzero"`
	// Address is where to poll, and PollFailures how often in a row that went wrong.
	Address      string `json:"operation,omitzero"`
	PollFailures int    `json:"pollFailures,omitzero"`
	// Confirmed is true when the platform said that it succeeded.
	Confirmed bool `json:"confirmed,omitzero"`
}

// A Result is what reading back has shown.
type Result struct {
	// Seen is true once the edits have been seen in place.
	Seen bool `json:"readBack,omitzero"`
	// Revision is the one that the write made, if that could be told.
	Revision string `json:"revision,omitzero"`
}

// A Watch is the health gate's record.
type Watch struct {
	SoakMillis int64 `json:"soakMillis,omitzero"`
	// Revision is the one being judged, which outside deploys have replaced that many times.
	Revision     string    `json:"watched,omitzero"`
	Replacements int       `json:"replacements,omitzero"`
	HealthySince time.Time `json:"healthySince,omitzero"`
	// Relapsed is true once it has stopped being healthy after the timeout.
	Relapsed bool `json:"relapsed,omitzero"`
	// Forgiven are the counts of restarts that do not fail the gate. With ForgivesNone there are none.
	Forgiven     map[string]int `json:"restarts,omitzero"`
	ForgivesNone bool           `json:"noRestarts,omitzero"`
}

// An Undo is a rollback.
type Undo struct {
	Cause change.Failure `json:"cause"`
	Since time.Time      `json:"since"`
	// OriginalRevision is the one that the batch was to replace.
	OriginalRevision string `json:"originalRevision,omitzero"`
	// Writes counts those that the platform accepted, and LastFailure is why one then failed.
	Writes      int    `json:"writes,omitzero"`
	LastFailure string `json:"lastFailure,omitzero"`
	// Shared is true when a writer has left the batch, and so may be the one at fault.
	Shared bool `json:"shared,omitzero"`
	// Restored is true once the old values have been read back.
	Restored bool `json:"restored,omitzero"`
}

// Undoing reports whether the open batch is being rolled back.
func (s State) Undoing() bool { return s.Batch != nil && s.Batch.Undo != nil }

// MayFold reports whether the next write would be made from the changes' operations.
func (s State) MayFold() bool { return s.Batch == nil || s.Batch.Phase == Sending && !s.Undoing() }

// clone returns a state that can be edited. Its slices and maps are replaced, never edited.
func (s State) clone() State {
	if s.Batch != nil {
		s.Batch = new(*s.Batch)
	}
	if s.Undoing() {
		s.Batch.Undo = new(*s.Batch.Undo)
	}
	return s
}
