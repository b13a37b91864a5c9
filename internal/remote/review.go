package remote

import (
	"slices"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/workload"
)

// Notes are what an adapter must remember about a target because its own writes
// erase it from the platform. They hold no values, and only the adapter reads them.
type Notes []string

// A ReviewInput is what Amend knows of a target and its platform does not.
type ReviewInput struct {
	Notes Notes
	// Terraform is the resource that is declared to own it, or nil.
	Terraform *owner.Resource
	// DeactivateReplaced is true where a policy has a revision switched off once a change has replaced it.
	DeactivateReplaced bool
	// Fingerprint stands for a value in the notes. It is keyed, so it gives no secret away.
	Fingerprint func(workload.Setting) string
}

// CodeRestarts is the warning that says what a change restarts, beyond what any edit does.
const CodeRestarts = "restarts"

// A Review is a platform's opinion of the result of a change.
type Review struct {
	Warnings []workload.Warning
	owner.Forecast
	// Notes are to be kept if the change is written.
	Notes Notes
	// Restarts are the references of the workloads that must restart: the target, or its readers.
	Restarts []string
	// Skipped are the keys that are to be left as they are.
	Skipped []workload.Key
}

// A Reviewer is one read of a workload.
type Reviewer interface {
	State() State
	// Review judges the result of a change against the rest of the resource. It makes no call.
	Review(ops []workload.Operation, result workload.Result, input ReviewInput) (Review, *workload.Refusal)
}

// A Plan is a change applied and reviewed. Its Warnings are those of both.
type Plan struct {
	Workload workload.Workload
	// Steps has one for each operation, and Edits those that count.
	Steps, Edits []workload.Edit
	Review
}

// NewPlan applies ops to w, which is r's workload or comes from it, under both the
// core's rules and the platform's. Its edits, and its forecast, are the steps that count.
func NewPlan(r Reviewer, w workload.Workload, ops []workload.Operation, input ReviewInput, counts func(workload.Edit) bool) (Plan, *workload.Refusal) {
	result, refusal := workload.Apply(w, ops)
	if refusal != nil {
		return Plan{}, refusal
	}
	review, refusal := r.Review(ops, result, input)
	review.Forecast = review.Under(input.Terraform, result.Workload, result.Steps)
	var edits []workload.Edit
	for _, step := range result.Steps {
		if slices.Contains(review.Skipped, step.Key) {
			result.Workload = workload.Undo(result.Workload, [][]workload.Edit{{step}})
		} else if counts(step) {
			edits = append(edits, step)
		}
	}
	review.Outlooks = slices.DeleteFunc(review.Outlooks, func(o owner.Outlook) bool {
		return !slices.ContainsFunc(edits, func(e workload.Edit) bool { return e.Key == o.Key })
	})
	review.Warnings = slices.Concat(result.Warnings, review.Warnings, review.Forecast.Warnings())
	return Plan{Workload: result.Workload, Steps: result.Steps, Edits: edits, Review: review}, refusal
}
