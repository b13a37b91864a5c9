// Package change is the domain: a request to edit one target, who made it, and what
// has become of it. It does no I/O and reads no clock. Its JSON tags are a stored form.
package change

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/workload"
)

// MaxBatch is the most changes that can share a write.
const MaxBatch = 1000

// A State is where a change is in its life.
type State string

// The states of a change. The first five are not done.
const (
	AwaitingApproval State = "awaiting_approval"
	Scheduled        State = "scheduled"
	Queued           State = "queued"
	Applying         State = "applying"
	Verifying        State = "verifying"
	Succeeded        State = "succeeded"
	Conflict         State = "conflict"
	Failed           State = "failed"
	RolledBack       State = "rolled_back"
	Cancelled        State = "cancelled"
	Rejected         State = "rejected"
)

// Done reports whether s is final.
func (s State) Done() bool {
	return s != AwaitingApproval && s != Scheduled && s != Queued && s != Applying && s != Verifying
}

// Running reports whether a change in this state belongs to its target's open batch.
func (s State) Running() bool { return s == Applying || s == Verifying }

// A Change is one request and what has become of it.
type Change struct {
	ID     string
	Target Target
	// Seq is its place among its target's changes.
	Seq int64
	Request
	Approval Approval
	State    State
	Outcome
	CreatedAt time.Time
	// ReadyAt is when it joined the queue, on the database's clock.
	ReadyAt    time.Time
	FinishedAt *time.Time
	// UndoneAt is when an outside edit was seen to have replaced something that it set.
	UndoneAt *time.Time
	// ExpiresAt is when it is to be reverted, and ExpiredBy the change that then does that.
	ExpiresAt *time.Time
	ExpiredBy string
	// CancelledBy names who has asked for it to be cancelled.
	CancelledBy string
}

// Revertible reports whether the change has ended with an edit that may be in place.
func (c *Change) Revertible() bool {
	return c.State.Done() && len(c.Edits) > 0 && !workload.OnlyRestarts(c.Edits) && (c.Applied || c.Unverified)
}

// Inverse returns the operations that undo the change. Unless forced, they expect what it left.
func (c *Change) Inverse(force bool) []workload.Operation {
	if force {
		return workload.Unconditional(workload.Invert(c.Edits))
	}
	return workload.Invert(c.Edits)
}

// WaitingForResume is what a change waits for while writing is paused.
const WaitingForResume = "writing to be resumed; it is paused"

// WaitingFor says what holds up a change that is not done, if that is known.
func (c *Change) WaitingFor() string {
	if c.State == AwaitingApproval {
		return fmt.Sprintf("approval: it has %d of %d", len(c.Approval.By), c.Approval.Required)
	}
	if c.State == Scheduled {
		return "its time, " + c.NotBefore.UTC().Format(time.RFC3339)
	}
	if c.State == Queued && c.Target.WritingPaused() {
		return WaitingForResume
	}
	if c.State == Queued && c.Target.Writing {
		return "an earlier change, which is waiting for " + cmp.Or(c.Target.WaitingFor, "a worker")
	}
	return c.Target.WaitingFor
}

// A Request is what a caller asked for. It is stored under its JSON names.
type Request struct {
	Actor      Actor                `json:"actor"`
	Reason     string               `json:"reason,omitzero"`
	Operations []workload.Operation `json:"operations"`
	Gate       Gate                 `json:"gate"`
	// IfMatch lists ETags of which one must hold when the change's turn comes.
	IfMatch []string `json:"ifMatch,omitempty"`
	// MayBlockOwner lets through an edit that makes its owner's next run fail.
	MayBlockOwner bool `json:"mayBlockOwner,omitzero"`
	// Override is the emergency override, which passes every policy.
	Override bool `json:"override,omitzero"`
	// Urgent puts it ahead of the target's other changes.
	Urgent bool              `json:"urgent,omitzero"`
	Labels map[string]string `json:"labels,omitempty"`
	// Reapplies is the id of the change that this one makes again.
	Reapplies string `json:"reapplies,omitzero"`
	// Reverts is the id of the change that this one undoes.
	Reverts string `json:"reverts,omitzero"`
	// Rollout is the id of the rollout that it belongs to.
	Rollout string `json:"rollout,omitzero"`
	// Readers are the workloads that the caller was found to be allowed to restart for it.
	Readers []string `json:"readers,omitempty"`
	// CausedBy are the changes to a shared target for which this one restarts a reader. It Recovers if they are being rolled back.
	CausedBy []string `json:"causedBy,omitempty"`
	Recovers bool     `json:"recovers,omitzero"`
	Timing   `json:",embed"`
	// Proof is kept for a scheduled change whose author had an OIDC token.
	Proof *Proof `json:"proof,omitzero"`
	// Expires is true for the revert of a change whose time is up. It leaves alone the keys in LaterEdits.
	Expires    bool           `json:"expires,omitzero"`
	LaterEdits []workload.Key `json:"laterEdits,omitempty"`
	// Where must still be met at the change's turn, or it is skipped.
	Where *workload.Where `json:"where,omitzero"`
	// Reveals is true if the caller was found to be allowed to look inside masked values, for Where and to replace text.
	Reveals bool `json:"reveals,omitzero"`
	// HidesText is true if that was so on any of the request's targets, since its text may then be a part of a secret.
	HidesText bool `json:"hidesText,omitzero"`
	// NoExpansion is true if the caller's grant withholds $(NAME), so that no text is replaced in a value that has it.
	NoExpansion bool `json:"noExpansion,omitzero"`
	// RolloutDue is the time of its rollout, if that was scheduled and has yet to get anywhere.
	RolloutDue time.Time `json:"rolloutDue,omitzero"`
	// Notices are the warnings that were known without a read.
	Notices []workload.Warning `json:"notices,omitempty"`
}

// CheckLabels returns what is wrong with a request's, or nil.
func CheckLabels(labels map[string]string) error {
	for name, value := range labels {
		if name == "" || len(name) > 63 || strings.Contains(name, "=") {
			return errors.New(`a label's name has 1 to 63 bytes, and no "="`)
		} else if len(labels) > 16 || utf8.RuneCountInString(value) > 256 {
			return errors.New("there can be 16 labels, and each value has at most 256 characters")
		}
	}
	return nil
}

// A Gate says how a change's health is proved. Only changes with equal gates share a write.
type Gate struct {
	Enabled        bool `json:"enabled"`
	TimeoutSeconds int  `json:"timeoutSeconds"`
	// SoakSeconds counts only if SoakGiven; otherwise the default applies.
	SoakSeconds int  `json:"soakSeconds,omitzero"`
	SoakGiven   bool `json:"soakGiven,omitzero"`
	Rollback    bool `json:"rollback"`
}

// Shortens reports whether the gate watches for less than the default soak.
func (g Gate) Shortens(soak time.Duration) bool {
	return g.SoakGiven && time.Duration(g.SoakSeconds)*time.Second < soak
}

// RestartShare returns how much of a caller's soak is left to the restart of a target that has no revisions.
func (g Gate) RestartShare() time.Duration { return time.Duration(g.SoakSeconds) * time.Second * 5 / 6 }

// CutsRestart returns the warning for a soak whose share is less than such a restart can take.
func (g Gate) CutsRestart(restart time.Duration) []workload.Warning {
	if !g.Enabled || !g.SoakGiven || g.RestartShare() >= restart {
		return nil
	}
	return []workload.Warning{{Code: CodeSoakCut, Detail: fmt.Sprintf("it is watched for only %d s, and its restart can take %s, so the old process "+
		"may be what answers; raise healthGate.soakSeconds or leave it out", g.SoakSeconds, restart.Round(time.Second))}}
}

// CodeSoakCut is the warning that a workload is not watched for as long as it could take to fail.
const CodeSoakCut = "soak_cut"

// DefaultGate is the health gate of a request that says nothing about it.
var DefaultGate = Gate{Enabled: true, TimeoutSeconds: 600, Rollback: true}

// An Outcome is what has become of a change so far, and is stored under its JSON names.
type Outcome struct {
	// Edits are committed before they are sent, with the values they replace.
	Edits []workload.Edit `json:"edits,omitempty"`
	// Superseded are keys that a later change has set while this one was set aside.
	Superseded []workload.Key `json:"superseded,omitempty"`
	Applied    bool           `json:"applied,omitzero"`
	// Unverified is true when it ended without Amend knowing whether the edits are in place.
	Unverified bool               `json:"unverified,omitzero"`
	Revision   string             `json:"revision,omitzero"`
	Warnings   []workload.Warning `json:"warnings,omitempty"`
	Forecast   owner.Forecast     `json:"forecast,omitzero"`
	// Restarts are the references of the workloads that must restart for the edits to take effect.
	Restarts []string `json:"restarts,omitempty"`
	// Refused are the edits that were not made because they would block the owner.
	Refused []workload.Edit `json:"refused,omitempty"`
	// Error, on a change that is not done, is a verdict that rests on an
	// earlier change of its batch and is held until that one settles.
	Error    *Failure  `json:"error,omitzero"`
	Recovery *Recovery `json:"recovery,omitzero"`
}

// Standing returns the edits that no later change has superseded. A restart counts only by itself, since it cannot be lost.
func (o *Outcome) Standing() []workload.Edit {
	falls := func(e workload.Edit) bool {
		return slices.Contains(o.Superseded, e.Key) || e.Key == workload.Restart && len(o.Edits) > 1
	}
	if !slices.ContainsFunc(o.Edits, falls) {
		return o.Edits
	}
	return slices.DeleteFunc(slices.Clone(o.Edits), falls)
}

// A Recovery is how a rollback ended.
type Recovery struct {
	// Healthy is true if the restored revision was seen to be.
	Healthy  bool   `json:"healthy,omitzero"`
	Revision string `json:"revision,omitzero"`
	// LiveSeconds is the time from the write until then.
	LiveSeconds int `json:"liveSeconds"`
}

func (r Recovery) String() string {
	state := "The old values are back, though the workload was not seen running with them"
	if r.Healthy {
		state = "The workload is healthy again"
	}
	if r.Revision != "" {
		state += ", on " + r.Revision
	}
	return fmt.Sprintf("%s. The change was live for at most %s.", state, time.Duration(r.LiveSeconds)*time.Second)
}

// The Failure codes that more than one package needs.
const (
	CodeStaleETag          = "etag_mismatch"
	CodeCancelled          = "cancelled"
	CodeRollbackIncomplete = "rollback_incomplete"
)

// A Failure says why a change did not succeed.
type Failure struct {
	Code   string `json:"code"`
	Detail string `json:"detail"`
}
