package change

import (
	"slices"
	"time"

	"github.com/amend/amend/internal/workload"
)

// The types of event.
const (
	EventAccepted        = "change.accepted"
	EventCancelRequested = "change.cancel_requested"
	EventFinished        = "change.finished"
	EventApproved        = "change.approved"
	EventRejected        = "change.rejected"
	EventDue             = "change.due"
	EventExtended        = "change.extended"
	EventKept            = "change.kept"
	EventExpiryFailed    = "change.expiry_failed"

	EventTried          = "target.tried"
	EventDrifted        = "target.drifted"
	EventOwnerRecorded  = "owner.recorded"
	EventOwnerForgotten = "owner.forgotten"
	EventErased         = "value.erased"
	EventRefused        = "request.refused"
	EventRevealed       = "value.revealed"
	EventSearched       = "value.searched"
	EventConfigLoaded   = "config.loaded"
	EventConfigRejected = "config.rejected"

	// EventWriteStarted is committed before a write is sent, so no write goes unlogged.
	EventWriteStarted   = "write.started"
	EventWriteAccepted  = "write.accepted"
	EventWriteFailed    = "write.failed"
	EventWriteVerifying = "write.verifying"
	EventWriteSetAside  = "write.set_aside"
	EventWriteAbandoned = "write.abandoned"
	EventWriteCrossed   = "write.crossed"
	EventCheckRead      = "check.read"

	EventRollbackStarted    = "rollback.started"
	EventRollbackFinished   = "rollback.finished"
	EventRollbackIncomplete = "rollback.incomplete"
	EventRollbackUnstuck    = "rollback.unstuck"
	EventRevisionRetired    = "revision.deactivated"

	EventRolloutAccepted        = "rollout.accepted"
	EventRolloutApproved        = "rollout.approved"
	EventRolloutRejected        = "rollout.rejected"
	EventRolloutDue             = "rollout.due"
	EventRolloutPaused          = "rollout.paused"
	EventRolloutResumed         = "rollout.resumed"
	EventRolloutCancelRequested = "rollout.cancel_requested"
	EventRolloutFinished        = "rollout.finished"

	EventPaused        = "service.paused"
	EventResumed       = "service.resumed"
	EventTargetPaused  = "target.paused"
	EventTargetResumed = "target.resumed"
)

// EventTypes lists them all.
var EventTypes = []string{
	EventAccepted, EventCancelRequested, EventFinished, EventApproved, EventRejected, EventRefused, EventRevealed, EventConfigLoaded, EventConfigRejected,
	EventWriteStarted, EventWriteAccepted, EventWriteFailed, EventWriteVerifying, EventWriteAbandoned, EventRollbackStarted, EventRollbackIncomplete,
	EventDrifted, EventErased, EventRollbackUnstuck, EventRevisionRetired, EventPaused, EventResumed, EventTargetPaused, EventTargetResumed,
	EventOwnerRecorded, EventOwnerForgotten, EventWriteSetAside, EventRollbackFinished, EventWriteCrossed, EventCheckRead,
	EventDue, EventExtended, EventKept, EventExpiryFailed, EventSearched, EventRolloutDue, EventTried,
	EventRolloutAccepted, EventRolloutApproved, EventRolloutRejected, EventRolloutPaused, EventRolloutResumed, EventRolloutCancelRequested, EventRolloutFinished,
}

// An Event is one entry of the log, stored as this JSON. No field can hold a
// variable's value or a probe: they appear only as a ValueRef.
type Event struct {
	Type string `json:"type"`
	// Time, if left out, is when the event is stored.
	Time   time.Time    `json:"time"`
	Target *EventTarget `json:"target,omitzero"`
	// ChangeID is set for an event of one change, and ChangeIDs for one of a write.
	ChangeID      string            `json:"changeId,omitzero"`
	ChangeIDs     []string          `json:"changeIds,omitempty"`
	RolloutID     string            `json:"rolloutId,omitzero"`
	Actor         *Actor            `json:"actor,omitzero"`
	Reason        string            `json:"reason,omitzero"`
	Reverts       string            `json:"reverts,omitzero"`
	Override      bool              `json:"override,omitzero"`
	Urgent        bool              `json:"urgent,omitzero"`
	Labels        map[string]string `json:"labels,omitempty"`
	CorrelationID string            `json:"correlationId,omitzero"`
	// NotBefore is the time of what is scheduled, and ExpiresAt that of an expiry.
	NotBefore time.Time  `json:"notBefore,omitzero"`
	ExpiresAt *time.Time `json:"expiresAt,omitzero"`
	// Undoes lists the changes that an outside edit undid, and Erased the references of erased values.
	Undoes []string `json:"undoes,omitempty"`
	Erased []string `json:"erased,omitempty"`
	// ProposedBy is the change or the rollout whose value was revealed, if it was not the live one.
	ProposedBy string `json:"proposedBy,omitzero"`
	// Digest is the SHA-256 of an access file.
	Digest string `json:"digest,omitzero"`
	// Operations are what was asked, and Diff what it came to.
	Operations []EventEdit   `json:"operations,omitempty"`
	Diff       []EventEdit   `json:"diff,omitempty"`
	State      State         `json:"state,omitzero"`
	Applied    *bool         `json:"applied,omitzero"`
	Revision   string        `json:"revision,omitzero"`
	Error      *Failure      `json:"error,omitzero"`
	Check      *EventReading `json:"check,omitzero"`
}

// An EventReading is one reading of a check.
type EventReading struct {
	Name    string `json:"name"`
	Outcome string `json:"outcome"`
	Detail  string `json:"detail"`
	// Before is true if it was taken ahead of the write.
	Before bool `json:"before,omitzero"`
}

// An Entry is an event in its place in the log. Positions start at 1 and have no gaps.
type Entry struct {
	Position int64 `json:"position"`
	Event
}

// A ValueRef stands for a setting wherever one would be stored in clear.
type ValueRef struct {
	Ref         string `json:"ref"`
	Fingerprint string `json:"fingerprint"`
}

// An EventTarget names a target in an event.
type EventTarget struct {
	ID   string `json:"id"`
	Ref  string `json:"ref"`
	Name string `json:"name"`
}

// An EventEdit is an operation or an edit without its values. After is nil for a removal.
type EventEdit struct {
	workload.Key
	Before *ValueRef `json:"before,omitzero"`
	After  *ValueRef `json:"after,omitzero"`
}

// HideGuesses blanks the references to values that were sent and are not in
// place. Comparing one with the live value's would test a guess without a write.
func (e *Event) HideGuesses() {
	e.Operations, e.Diff = slices.Clone(e.Operations), slices.Clone(e.Diff) // other readers share them
	for _, edits := range [][]EventEdit{e.Operations, e.Diff} {
		for i, edit := range edits {
			if edit.After != nil && (e.Applied == nil || !*e.Applied) {
				edits[i].After = &ValueRef{}
			}
		}
	}
}

// By returns the event with who brought it about, and why.
func (e Event) By(actor Actor, reason string) Event {
	e.Actor, e.Reason = &actor, reason
	return e
}

// Event starts an event about the target.
func (t Target) Event(eventType string) Event {
	return Event{Type: eventType, Target: &EventTarget{ID: t.ID, Ref: t.Ref, Name: t.Name}}
}

// Event starts an event about the change.
func (c *Change) Event(eventType string) Event {
	e := c.Target.Event(eventType)
	e.ChangeID = c.ID
	return e
}
