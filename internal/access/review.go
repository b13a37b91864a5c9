package access

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/workload"
)

const (
	codeNoEffect = "rule_has_no_effect"
	// The rules are first held against the targets once a scan has had time to find them.
	firstReview, reviewInterval = 15 * time.Second, time.Minute
	overageAdvice               = "the token leaves its groups out, because there are too many; grant by app role, or have Entra list only the groups assigned to the application"
)

// Review returns the rules that have no effect, by the file alone or on the targets and callers that there are.
func (k *Keeper) Review(ctx context.Context) ([]workload.Warning, error) {
	rules := k.Rules()
	if k.path == "" {
		return nil, nil
	}
	var places, expressions []string
	note := func(list string, index int, patterns TargetPatterns) {
		for _, p := range patterns {
			places, expressions = append(places, fmt.Sprintf("%s %d: %+q", list, index+1, p.Text)), append(expressions, p.KeyRegexp())
		}
	}
	for i, p := range rules.Policies {
		note("policy", i, p.Targets)
	}
	for i, g := range rules.Grants {
		note("grant", i, g.Targets)
	}
	for i, c := range rules.Checks {
		note("check", i, c.Targets)
	}
	for i, s := range rules.Subscribers {
		note("subscriber", i, s.Targets)
	}
	fitting, err := k.store.FitSomeTarget(ctx, expressions)
	warnings := slices.Clone(rules.Warnings)
	for i, fits := range fitting {
		if !fits {
			warnings = append(warnings, workload.Warning{Code: "pattern_fits_no_target", Detail: places[i] + " fits no known target"})
		}
	}
	if name := k.overage.Load(); name != nil {
		warnings = append(warnings, workload.Warning{Code: "groups_overage", Detail: "no grant by groups can apply to " + *name + ": " + overageAdvice})
	}
	return warnings, err
}

// report counts those rules, and logs each once.
func (k *Keeper) report(ctx context.Context) {
	warnings, err := k.Review(ctx)
	if err != nil {
		return // others report the database
	}
	for _, w := range warnings {
		if !slices.Contains(k.reported, w) {
			k.log.Warn("a rule of the access file has no effect", "code", w.Code, "detail", w.Detail)
		}
	}
	k.reported = warnings
	k.ineffective.Set(float64(len(warnings)))
}

// File returns the access file's path, which is empty if there is none, and why it is being refused, if it is.
func (k *Keeper) File() (path string, refusal error) {
	if err := k.refusal.Load(); err != nil {
		refusal = *err
	}
	return k.path, refusal
}
