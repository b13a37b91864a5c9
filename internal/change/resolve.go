package change

import (
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
	"strings"
)

// CodeSkipped ends, as cancelled, a rollout's change whose target no longer meets its Where.
const CodeSkipped = "no_longer_matches"

// Searches returns the patterns of the names whose values the request looks inside.
func (r Request) Searches() (keys []workload.Key) {
	if r.Where != nil && r.Where.Value != nil {
		keys = append(keys, workload.Key{Kind: workload.KindReplace, Name: r.Where.Name})
	}
	for _, op := range r.Operations {
		if op.Key.Kind == workload.KindReplace {
			keys = append(keys, op.Key)
		}
	}
	return keys
}

// Resolve returns the plain operations that a request comes to on a workload. Forbids says what a policy does not let be set.
func (r Request) Resolve(w workload.Workload, marks secret.SensitiveNames, forbids func(workload.Operation) *Failure) ([]workload.Operation, []workload.Warning, *workload.Refusal) {
	guard := workload.Guard{Masked: marks.Hides, Reveals: r.Reveals, Forbids: func(op workload.Operation) *workload.Refusal {
		if failure := forbids(op); failure != nil && !r.Override {
			return &workload.Refusal{Field: "name", Code: failure.Code, Detail: failure.Detail}
		} else if r.NoExpansion && strings.Contains(*op.Set.Value, "$(") {
			return &workload.Refusal{Field: "name", Code: "forbidden", Detail: op.Key.String() + " has $(NAME) in it, which the caller's grant withholds"}
		}
		return nil
	}}
	if r.Expires {
		return r.sparingLaterEdits(w)
	} else if r.Where != nil {
		if found, _ := r.Where.Search(w, guard.Hides); found == nil {
			return nil, nil, &workload.Refusal{Code: CodeSkipped, Detail: "it was skipped, because the target no longer matches the selector"}
		}
	}
	return workload.Expand(w, r.Operations, guard)
}
