package batch

import (
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/remote"
)

// State is what one visit to a target leaves for the next. It is stored under its
// JSON names, as one flat object for each pointer, and its times are on the database's clock.
type State struct {
	// Batch is the open batch. Its changes are those that are applying or verifying, and not set aside.
	Batch *Batch `json:"batch,omitzero"`
	// Aside are batches whose watch waits while later changes are written over them, oldest first.
	Aside []Aside `json:"aside,omitempty"`
	// Passed is the sequence number up to which urgent changes have made way for a later one, and count as ordinary.
	Passed int64 `json:"passed,omitzero"`
	// BrokenAt is a version that a rollback has shown to fail without the edits that it undid.
	BrokenAt string  `json:"brokenAt,omitzero"`
	Blocked  Blocked `json:",embed"`
	// Splits are ascending sequence numbers that no batch reaches across. They
	// halve a failed batch until the change at fault is alone.
	Splits []int64 `json:"splits,omitempty"`
	// Listing is what the target's secrets were last seen to be.
	Listing Listing `json:"listing,omitzero"`
	// Before is what the checks have said ahead of the next write, and UndoneAt is when a change that was undone last served.
	Before   Before    `json:"before,omitzero"`
	UndoneAt time.Time `json:"undoneAt,omitzero"`
	// MayServeUntil is when an undone change is taken to have stopped serving, if what replaces it has not been seen to come up.
	MayServeUntil time.Time `json:"mayServeUntil,omitzero"`
	// These two outlast the queue, and are stored beside the rest. The notes are the adapter's.
	Notes  remote.Notes     `json:"-"`
	Newest remote.Watermark `json:"-"`
}

// A Listing is a keyed hash of all the secrets at one version.
type Listing struct {
	Version string `json:"version"`
	Hash    string `json:"hash"`
}

// Before has the readings of one version, from Since until At.
type Before struct {
	Version string                 `json:"version"`
	Since   time.Time              `json:"since"`
	At      time.Time              `json:"at"`
	Tallies map[string]check.Tally `json:"tallies"`
}

// An Aside is a batch that has been set aside, with its changes.
type Aside struct {
	Batch     Batch    `json:"batch"`
	ChangeIDs []string `json:"changeIds"`
}

// Blocked is how long the platform has stood in the way.
type Blocked struct {
	Since time.Time `json:"blockedSince,omitzero"`
	// NextTry is when the next visit was due.
	NextTry time.Time `json:"nextTry,omitzero"`
	Denials Denials   `json:"denials,omitzero"`
	// LateWrites counts the writes in a row whose read grew too old to send them.
	LateWrites int `json:"lateWrites,omitzero"`
}

// Denials counts the visits in a row that the platform has met with a 403 or a 404.
type Denials struct {
	Since time.Time `json:"since"`
	Count int       `json:"count"`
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
	Spread    Spread      `json:"spread,omitzero"`
	// CleanupFailures counts the visits on which a clean-up has failed.
	CleanupFailures int `json:"cleanupFailures,omitzero"`
	// Undo is set once the batch is being rolled back. The phase is then the rollback's.
	Undo *Undo `json:"undo,omitzero"`
}

// A Spread is how far a batch has come in restarting what else runs its values: the readers of a shared target, or older revisions.
type Spread struct {
	// Round names this try at the batch.
	Round string `json:"round,omitzero"`
	// Names are in the order of their restarts, and Broken are those that were so before the write.
	Names  []string `json:"names,omitempty"`
	Broken []string `json:"broken,omitempty"`
	// Reads has the edited keys that each reader gets.
	Reads map[string][]string `json:"reads,omitempty"`
	// Started counts those whose restarts have been decided on. In a rollback, once Withdrawn, they are those that had been touched.
	Started   int  `json:"started,omitzero"`
	Withdrawn bool `json:"withdrawn,omitzero"`
	// Restarted is true once the platform has been told to restart the revisions, whose replicas were then Outgoing.
	Restarted bool     `json:"restarted,omitzero"`
	Outgoing  []string `json:"outgoing,omitempty"`
}

// An Intent is what is known before a write is sent.
type Intent struct {
	// Writes is false when there was nothing to write, and Resent true when an earlier try had an unknown outcome.
	Writes bool `json:"wrote,omitzero"`
	Resent bool `json:"resent,omitzero"`
	// Partly is true once a part of the write is known to have landed without the rest.
	Partly bool `json:"partly,omitzero"`
	// RestartMillis is how long after the write the old process may be what answers.
	RestartMillis int64 `json:"restartMillis,omitzero"`
	// TemplateHash sums up what the write's revision is made from.
	TemplateHash string `json:"shape,omitzero"`
	// SentAt is when the latest write that may have taken effect left, and EarlierAt the one before it.
	SentAt    time.Time `json:"leftAt,omitzero"`
	EarlierAt time.Time `json:"earlierAt,omitzero"`
	// These describe the target before the write: there was evidence that it was broken,
	// it was not healthy for whatever reason, Amend could not reach it, and its last write had failed.
	WasUnhealthy     bool   `json:"wasUnhealthy,omitzero"`
	WasUnready       bool   `json:"wasUnready,omitzero"`
	WasUnreachable   bool   `json:"wasUnreachable,omitzero"`
	WasFailed        bool   `json:"wasFailed,omitzero"`
	Version          string `json:"version,omitzero"`
	PreviousRevision string `json:"previousRevision,omitzero"`
	// Modified is when it had last been written, or gone back from a later write, on its platform's clock.
	Modified time.Time `json:"modified,omitzero"`
	// SwappedAt is when it had last changed places with another slot.
	SwappedAt time.Time `json:"swappedAt,omitzero"`
	// Checks has what each said then.
	Checks map[string]check.Reading `json:"checksBefore,omitempty"`
	// Restart is the mark of the restart that the write makes, if it makes one.
	Restart time.Time `json:"restart,omitzero"`
	// StaleRevision is one that the latest write must replace, so its health proves nothing.
	StaleRevision string `json:"staleRevision,omitzero"`
}

// An Operation is the latest write that the platform took.
type Operation struct {
	AcceptedAt time.Time `json:"sentAt,omitzero"`
	// Address is where to poll, and PollFailures how often in a row that went wrong.
	Address      string `json:"operation,omitzero"`
	PollFailures int    `json:"pollFailures,omitzero"`
	// Confirmed is true when the platform said that it succeeded.
	Confirmed bool `json:"confirmed,omitzero"`
	// Slow is true if it took longer than slowOperation.
	Slow bool `json:"slow,omitzero"`
}

// A Result is what reading back has shown.
type Result struct {
	// Seen is true once the edits have been seen in place.
	Seen bool `json:"readBack,omitzero"`
	// SecretsAt is the version at which its secrets were seen in place, which saves reading them again.
	SecretsAt string `json:"secretsAt,omitzero"`
	// Lost is true once a member has ended because its edits were not in place.
	Lost bool `json:"lost,omitzero"`
	// Revision is the one that the write made, if that could be told.
	Revision string `json:"revision,omitzero"`
}

// A Watch is the health gate's record.
type Watch struct {
	SoakMillis int64 `json:"soakMillis,omitzero"`
	// Revision is the one being judged, which later writes have replaced that many times.
	Revision     string `json:"watched,omitzero"`
	Replacements int    `json:"replacements,omitzero"`
	// CameUp is true once it has been healthy, and CameUpBefore if one that it replaced had.
	CameUp       bool `json:"cameUp,omitzero"`
	CameUpBefore bool `json:"cameUpBefore,omitzero"`
	// HealthySince is when the soak began, on the replica named Oldest.
	HealthySince time.Time `json:"healthySince,omitzero"`
	Oldest       string    `json:"oldest,omitzero"`
	// UnreadyMillis is how long it has been watched and found not ready. Time in which Amend could not look is left out.
	UnreadyMillis int64 `json:"unreadyMillis,omitzero"`
	// ErringMillis is the latest stretch of that in which it was Erring.
	ErringMillis int64 `json:"erringMillis,omitzero"`
	// Troubled is true if the latest of those looks found it degraded.
	Troubled bool `json:"troubled,omitzero"`
	// Slept is true once it has been seen asleep.
	Slept bool `json:"slept,omitzero"`
	// SawAll is true once the platform has shown all that a look asked for.
	SawAll bool `json:"sawAll,omitzero"`
	// Relapsed is true once it has stopped being healthy after the timeout.
	Relapsed bool `json:"relapsed,omitzero"`
	// SeenStarting is when it was last seen on its way up, while reads were scarce.
	SeenStarting time.Time `json:"seenStarting,omitzero"`
	// Forgiven are the counts of restarts that do not fail the gate. With ForgivesNone there are none.
	Forgiven     map[string]int `json:"restarts,omitzero"`
	ForgivesNone bool           `json:"noRestarts,omitzero"`
	// Tallies has each check's readings since CheckedSince.
	Tallies      map[string]check.Tally `json:"tallies,omitempty"`
	CheckedSince time.Time              `json:"checkedSince,omitzero"`
	// OwnRequests is how many Amend may have made to the workload since then.
	OwnRequests int `json:"ownRequests,omitzero"`
}

// An Undo is a rollback.
type Undo struct {
	Cause change.Failure `json:"cause"`
	Since time.Time      `json:"since"`
	// Check names the one that was the cause, if one was.
	Check string `json:"check,omitzero"`
	// Unexplained is the failed revision, while its evidence is still to be gathered.
	Unexplained string `json:"unexplained,omitzero"`
	// LiveSince is when the edits were sent.
	LiveSince time.Time `json:"liveSince,omitzero"`
	// WasDown is true if the workload gave no good answer when it began.
	WasDown bool `json:"wasDown,omitzero"`
	// OnTrial is true when something else may be at fault. If the workload fails without the edits too, they are put back.
	OnTrial bool `json:"onTrial,omitzero"`
	// Again is true when the members go back to the queue with nothing held against them.
	Again bool `json:"again,omitzero"`
	// JoinedRevisions were made by batches that had been set aside, and are undone with this one.
	JoinedRevisions []string `json:"joinedRevisions,omitempty"`
	// OriginalRevision is the one that the batch was to replace.
	OriginalRevision string `json:"originalRevision,omitzero"`
	// Writes counts those that the platform accepted, and LastFailure is why one then failed.
	Writes      int    `json:"writes,omitzero"`
	LastFailure string `json:"lastFailure,omitzero"`
	// Shared is true when a writer has left the batch, and so may be the one at fault.
	Shared bool `json:"shared,omitzero"`
	// Carried says which edits a swap has taken out of its reach, if one has.
	Carried string `json:"carried,omitzero"`
	// Restored is true once the old values have been read back.
	Restored bool `json:"restored,omitzero"`
	// Sweeping is true once all that is left is to remove the secrets that the batch added.
	Sweeping bool `json:"sweeping,omitzero"`
}

// Undoing reports whether the open batch is being rolled back.
func (s State) Undoing() bool { return s.Batch != nil && s.Batch.Undo != nil }

// Writing reports whether any batch is open or set aside.
func (s State) Writing() bool { return s.Batch != nil || len(s.Aside) > 0 }

// Yields reports whether a change that is not urgent could be written next, without waiting for a verdict.
func (s State) Yields() bool {
	return (s.Batch == nil || s.Batch.keptAnyway()) && s.asideKeptAnyway()
}

func (s State) asideKeptAnyway() bool {
	return !slices.ContainsFunc(s.Aside, func(a Aside) bool { return !a.Batch.keptAnyway() })
}

// keptAnyway reports whether the batch's gate could lead to no write.
func (b *Batch) keptAnyway() bool {
	return b.Undo == nil && (!b.Intent.Writes || b.Intent.WasUnhealthy || !b.Gate.Rollback)
}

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
