package access

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

const defaultApprovalTimeout = 24 * time.Hour

// Frozen returns why a target cannot be changed at a time, or nil.
func (r *Rules) Frozen(ref string, now time.Time) *change.Failure {
	for _, p := range r.Policies {
		for _, freeze := range p.Freezes {
			if p.Targets.Match(ref) && freeze.holds(now) {
				return &change.Failure{Code: "frozen", Detail: fmt.Sprintf("changes to this target are frozen (%s); wait, or use the emergency override", &freeze)}
			}
		}
	}
	return nil
}

// DeactivatesReplaced reports whether a policy has a target's replaced revisions switched off.
func (r *Rules) DeactivatesReplaced(ref string) bool {
	return slices.ContainsFunc(r.Policies, func(p Policy) bool { return p.DeactivateReplaced && p.Targets.Match(ref) })
}

// IgnoresCase reports whether the names of a target's variables do.
func (r *Rules) IgnoresCase(t change.Target) bool {
	return slices.ContainsFunc(r.platforms, func(d remote.Description) bool { return d.Name == t.Platform && d.IgnoresCase })
}

// Judge holds a request to every policy on its target, whose marks must be
// known. It returns why the request is refused, or the approvals that it needs.
func (r *Rules) Judge(t change.Target, req change.Request, now time.Time) (change.Approval, *change.Failure) {
	var approval change.Approval
	t.Sensitive = t.Sensitive.With(req.Operations)
	forbids := r.Forbids(t)
	for _, p := range r.Policies {
		if !p.Targets.Match(t.Ref) {
			continue
		}
		if p.RequireReason && strings.TrimSpace(req.Reason) == "" {
			return approval, &change.Failure{Code: CodeReasonRequired, Detail: "changes to this target need a reason"}
		}
		approval.Require(change.Approval{Required: p.Approvals, ExpiresAt: now.Add(cmp.Or(p.ApprovalTimeout, defaultApprovalTimeout)).UTC()})
	}
	for _, op := range req.Operations {
		if failure := forbids(op); failure != nil {
			return approval, failure
		}
	}
	if req.NotBefore.After(now) {
		now = req.NotBefore
	}
	return approval, r.Frozen(t.Ref, now)
}

// Forbids returns a test for why the policies do not allow an operation on a target, whose marks must be known.
func (r *Rules) Forbids(t change.Target) func(workload.Operation) *change.Failure {
	return func(op workload.Operation) *change.Failure {
		for _, p := range r.Policies {
			if !p.Targets.Match(t.Ref) {
				continue
			} else if op.Key != workload.Restart && r.listed(p.ProtectedNames, t, op.Key.Name) {
				return &change.Failure{Code: "protected_name", Detail: fmt.Sprintf("%q is protected on this target", op.Key.Name)}
			} else if p.SecretsByReference && op.Key.Kind == workload.KindEnv && t.Sensitive.Hides(op.Set) {
				return &change.Failure{Code: "secret_literal", Detail: fmt.Sprintf("%q is a secret, and this target takes secrets only by reference", op.Key.Name)}
			}
		}
		return nil
	}
}

// NeverPromoted reports whether a policy keeps a name from being promoted to a target.
func (r *Rules) NeverPromoted(t change.Target, name string) bool {
	return slices.ContainsFunc(r.Policies, func(p Policy) bool { return p.Targets.Match(t.Ref) && r.listed(p.NeverPromote, t, name) })
}

func (r *Rules) listed(names Patterns, t change.Target, name string) bool {
	return names.Match(name) || r.IgnoresCase(t) && names.matchAnyCase(name)
}

// CodeReasonRequired is the one refusal that the caller can mend by itself.
const CodeReasonRequired = "reason_required"
