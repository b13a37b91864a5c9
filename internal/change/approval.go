package change

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/workload"
)

// ApprovalExpired is the failure of what was not approved in time.
var ApprovalExpired = Failure{Code: "approval_expired", Detail: "it was not approved in time; send it again"}

// An Approval is what a policy asked of a change or a rollout, and how far that has come.
type Approval struct {
	Required  int       `json:"required,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	By        []Actor   `json:"by,omitempty"`
	// Readers are the workloads that it restarts whose own policies asked for it.
	Readers []string `json:"readers,omitempty"`
	Preview
}

// Require raises what is needed to the stricter of the two.
func (a *Approval) Require(other Approval) {
	if other.Required > 0 && (a.Required == 0 || other.ExpiresAt.Before(a.ExpiresAt)) {
		a.ExpiresAt = other.ExpiresAt
	}
	a.Required, a.Readers = max(a.Required, other.Required), append(a.Readers, other.Readers...)
}

// Granted reports whether no more approvals are needed.
func (a Approval) Granted() bool { return len(a.By) >= a.Required }

// Has reports whether someone has approved already.
func (a Approval) Has(by Actor) bool { return slices.ContainsFunc(a.By, by.Overlaps) }

// Take applies an approval or a rejection to something in a state. It reports whether
// that made a difference, and returns the failure that a rejection ends with.
func (a *Approval) Take(d Decision, state State) (counted bool, rejection *Failure, _ error) {
	switch {
	case state != AwaitingApproval || d.Action != Approve && d.Action != Reject || d.Action == Approve && d.At.After(a.ExpiresAt):
		return false, nil, ErrWrongState
	case d.Action == Reject:
		return true, cmp.Or(d.Cause, &Failure{Code: "rejected", Detail: strings.TrimSuffix("rejected by "+d.By.Name+": "+d.Reason, ": ")}), nil
	case a.Has(d.By):
		return false, nil, nil
	}
	a.By = append(a.By, d.By)
	return true, nil, nil
}

// A Preview is what the approvers of a change are shown, and all that their approval covers. A change that is tied to a plan has one too. It never changes once it is made.
type Preview struct {
	// Shown has one step for each operation, or none if they could not be worked out.
	Shown    []workload.Edit    `json:"shown,omitempty"`
	Warnings []workload.Warning `json:"warnings,omitempty"`
	// Made is false in one of format 1, which has steps but no warnings. A rollout's own has nothing else, and is made once its members' are.
	Made bool `json:"previewed,omitzero"`
}

// Exists reports whether there is anything for approvers to see.
func (p Preview) Exists() bool { return p.Made || p.Shown != nil }

// Edits returns the steps that are shown as a diff.
func (p Preview) Edits(t Target) []workload.Edit {
	return slices.DeleteFunc(slices.Clone(p.Shown), func(step workload.Edit) bool { return !t.Shows(step) })
}

// Misses says what a change would now do that the preview does not show, or is empty. It quotes no value.
func (p Preview) Misses(steps []workload.Edit, warnings []workload.Warning) string {
	if !p.Exists() {
		return ""
	} else if len(steps) != len(p.Shown) {
		return "no diff was reviewed for this target"
	}
	for i, step := range steps {
		if shown := p.Shown[i]; step.Key != shown.Key || !workload.Equivalent(step.Old(), shown.Old()) || !workload.Equivalent(step.After, shown.After) {
			return step.Key.String() + " is no longer what was reviewed"
		}
	}
	for _, w := range warnings {
		// One about the target as a whole names what moves by itself, such as its revision.
		ofStep := slices.ContainsFunc(steps, func(step workload.Edit) bool { return strings.HasPrefix(w.Detail, step.Key.String()) })
		if p.Made && !slices.ContainsFunc(p.Warnings, func(shown workload.Warning) bool { return shown == w || shown.Code == w.Code && !ofStep }) {
			return "it has a warning that was not reviewed, " + w.Code
		}
	}
	return ""
}

// Cautions tells approvers of each way in which a request does with less care than the default.
func (r Request) Cautions() (cautions []workload.Warning) {
	warn := func(applies bool, code, detail string) {
		if applies {
			cautions = append(cautions, workload.Warning{Code: code, Detail: detail})
		}
	}
	g := r.Gate
	warn(!g.Enabled, "gate_off", "the health gate is off, so the change is kept even if it breaks the workload")
	warn(g.Enabled && !g.Rollback, "rollback_off", "rollback is off, so the change stays in place if the workload fails")
	warn(g.Enabled && g.SoakGiven, "soak_chosen", fmt.Sprintf("the soak is %d s in place of the default, and a failure after it is not undone", g.SoakSeconds))
	warn(g.Enabled && g.TimeoutSeconds > DefaultGate.TimeoutSeconds, "long_timeout", fmt.Sprintf("a workload that does not start is left so for up to %d s", g.TimeoutSeconds))
	warn(r.Urgent, "passes_queue", "it is urgent, so it goes ahead of the target's other changes")
	warn(!r.NotBefore.IsZero(), "runs_later", "it does not run until "+r.NotBefore.UTC().Format(time.RFC3339))
	warn(r.ExpiresAfterSeconds > 0, "expires", fmt.Sprintf("it is reverted after %s, which this approval also covers", time.Duration(r.ExpiresAfterSeconds)*time.Second))
	warn(r.MayBlockOwner, "may_block_owner", "it goes ahead even if it makes the next run of the target's owner fail")
	return cautions
}

// AllWarnings returns what the change's readers are warned of. Until it is decided, that is what its approvers must know.
func (c *Change) AllWarnings() []workload.Warning {
	if c.State == AwaitingApproval {
		return slices.Concat(c.Cautions(), c.Notices, c.Approval.Warnings, c.Warnings)
	}
	if c.State == Succeeded && c.ExpiresAfterSeconds > 0 && !c.Revertible() {
		return slices.Concat(c.Notices, c.Warnings, []workload.Warning{{Code: "nothing_to_expire",
			Detail: "it changed nothing, so nothing will be reverted; if an earlier change set this for a while, extend that one"}})
	}
	return slices.Concat(c.Notices, c.Warnings)
}
