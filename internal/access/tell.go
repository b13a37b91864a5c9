package access

import (
	"slices"
	"strings"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/workload"
)

// withheld stands for a message that a caller who is limited to some names is not told.
const withheld = "the details are withheld, since they may quote variables that your grant does not cover; ask someone who may see all of this target"

// ownWords are the codes whose details Amend writes itself, from nothing but the change. Any other may quote
// the platform, the workload or another variable, so a new code is withheld until it is listed here.
var ownWords = []string{
	"abandoned", "approval_expired", "approval_outdated", "cancelled", "container_not_found", "container_required", "etag_mismatch", "expect_failed",
	"forbidden", "frozen", "internal_error", "invalid_operation", "made_way", "not_applied", "not_proved", "protected_name", "reason_required", "rejected",
	"target_not_found", "target_out_of_scope",
	"dollar_escape", "duplicate_name", "env_from_overlap", "no_traffic", "old_revision_active", "reserved_name", "secret_literal", "secretref_literal", "soak_cut",
	"approval_required", "secret_unused", "unversioned_reference", "changes_ahead", "changes_behind", "writing_paused",
	"overdue", "later_edit_kept", "masked_passed_over", "no_longer_matches", "left_out", "unclear_line", "vault_literal", "nothing_to_expire", "kinds_left_out", "terraform_resource",
}

// Told returns what the caller is told of a failure's or a warning's detail.
func (c *Caller) Told(ref, code, detail string) string {
	if detail == "" || slices.Contains(ownWords, code) || c.IsWhole(Viewer, ref) {
		return detail
	}
	return withheld
}

// TellFailure returns a failure, which may be nil, as the caller is told it.
func (c *Caller) TellFailure(ref string, f *change.Failure) *change.Failure {
	if f == nil {
		return nil
	}
	return &change.Failure{Code: f.Code, Detail: c.Told(ref, f.Code, f.Detail)}
}

// TellWarnings returns warnings as the caller is told them.
func (c *Caller) TellWarnings(ref string, warnings []workload.Warning) []workload.Warning {
	warnings = slices.Clone(warnings)
	for i, w := range warnings {
		if warnings[i].Detail = c.Told(ref, w.Code, w.Detail); warnings[i].Detail == withheld {
			warnings[i].Detail = w.Code + ": " + withheld
		}
	}
	return warnings
}

// TellTarget cuts what a target waits for down to Amend's own words, which come before any colon.
func (c *Caller) TellTarget(t *change.Target) {
	if !c.IsWhole(Viewer, t.Ref) {
		t.WaitingFor, _, _ = strings.Cut(t.WaitingFor, ":")
	}
}

// Tell leaves in a change only the messages that the caller is told.
func (c *Caller) Tell(made *change.Change) {
	ref := made.Target.Ref
	made.Error, made.Warnings, made.Approval.Warnings = c.TellFailure(ref, made.Error), c.TellWarnings(ref, made.Warnings), c.TellWarnings(ref, made.Approval.Warnings)
	c.TellTarget(&made.Target)
}

// TellRollout is Tell for a rollout, whose messages may be about any of its targets.
func (c *Caller) TellRollout(r *rollout.Rollout) {
	if !slices.ContainsFunc(c.grants, func(g Grant) bool { return g.Names != nil }) {
		return
	}
	r.Error, r.Approval.Warnings, r.Warnings = c.TellFailure("", r.Error), c.TellWarnings("", r.Approval.Warnings), slices.Clone(r.Warnings)
	for i, w := range r.Warnings {
		r.Warnings[i].Detail = c.Told("", w.Code, w.Detail)
	}
}

// TellEvent returns an event as the caller is told it, and leaves e's own parts as they are.
func (c *Caller) TellEvent(e change.Event) change.Event {
	if e.Target == nil {
		return e
	}
	if e.Error = c.TellFailure(e.Target.Ref, e.Error); e.Actor == nil {
		e.Reason = c.Told(e.Target.Ref, "", e.Reason)
	}
	if !c.Has(Reveal, e.Target.Ref, WholeTarget) {
		e.HideGuesses()
	}
	return e
}

// WholeTarget is a key that no grant which is narrowed to names covers.
var WholeTarget = workload.Key{Kind: workload.KindProbe}
