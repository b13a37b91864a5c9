package httpapi

import (
	"math"
	"slices"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/workload"
)

// each maps a list, and never returns nil: an empty list is [] in JSON.
func each[In, Out any](in []In, view func(In) Out) []Out {
	out := make([]Out, len(in))
	for i, item := range in {
		out[i] = view(item)
	}
	return out
}

func viewActor(a change.Actor) Actor {
	return Actor{ID: a.ID, Name: a.Name, OnBehalfOf: a.OnBehalfOf, Repository: a.Repository, Commit: a.Commit, RunURL: a.RunURL}
}

func (h *handlers) viewChanges(by *access.Caller, changes []*change.Change) []Change {
	return each(changes, func(c *change.Change) Change { return h.viewChange(by, c) })
}

func (h *handlers) viewChange(by *access.Caller, c *change.Change) Change {
	view := Change{
		ID: c.ID, State: State(c.State), Done: c.State.Done(), Applied: c.Applied,
		Target: viewTargetRef(c.Target), Actor: viewActor(c.Actor), Override: c.Override, Urgent: c.Urgent, Reason: c.Reason, Reverts: c.Reverts, Reapplies: c.Reapplies, Labels: c.Labels, UndoneAt: c.UndoneAt,
		Operations: each(c.Operations, func(op workload.Operation) ShownOperation { return h.viewOperation(by, c.Target, c.Request, op) }),
		NotBefore:  viewTime(c.NotBefore), ExpiresAfterSeconds: c.ExpiresAfterSeconds, ExpiresAt: viewTime(orDefault(c.ExpiresAt, time.Time{})), ExpiredBy: c.ExpiredBy,
		HealthGate: viewGate(c.Gate), Approval: viewApproval(c.Approval), Rollout: c.Rollout, CausedBy: c.CausedBy, Restarts: c.Restarts,
		Diff: h.viewDiff(c.Target, c.Edits, c.Forecast), Revision: c.Revision,
		Owner: viewOwner(c.Forecast.Owner), Permanent: viewPermanent(c.Target, c.Forecast, slices.Concat(c.Edits, c.Refused)),
		Warnings:  viewWarnings(c.AllWarnings()),
		CreatedAt: c.CreatedAt,
	}
	if c.State == change.AwaitingApproval {
		view.Diff = h.viewDiff(c.Target, c.Approval.Edits(c.Target), c.Forecast)
	}
	// Comparing the fingerprint of what was only sent with the live one would test a guess.
	mayGuess := func(op workload.Operation) bool { return by.Has(access.Reveal, c.Target.Ref, op.Key) }
	if !c.Applied && slices.ContainsFunc(c.Operations, func(op workload.Operation) bool { return !mayGuess(op) }) {
		withoutNewFingerprints(view.Diff)
		for i := range view.Operations {
			view.Operations[i].Fingerprint = ""
		}
	}
	if r := c.Recovery; r != nil {
		view.Recovery = &Recovery{Healthy: r.Healthy, Revision: r.Revision, LiveSeconds: r.LiveSeconds, Detail: r.String()}
	}
	if c.FinishedAt != nil {
		view.Error, view.FinishedAt = viewFailure(c.Error), new(c.FinishedAt.UTC())
	} else {
		view.WaitingFor = c.WaitingFor()
	}
	return view
}

func viewTime(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

func viewFailure(f *change.Failure) *Failure {
	if f == nil {
		return nil
	}
	return &Failure{Code: f.Code, Detail: f.Detail}
}

func viewGate(g change.Gate) HealthGate {
	view := HealthGate{Enabled: &g.Enabled, TimeoutSeconds: &g.TimeoutSeconds, Rollback: &g.Rollback}
	if g.SoakGiven {
		view.SoakSeconds = &g.SoakSeconds
	}
	return view
}

func viewApproval(a change.Approval) *Approval {
	if a.Required == 0 {
		return nil
	}
	return &Approval{Required: a.Required, ExpiresAt: a.ExpiresAt, By: each(a.By, viewActor)}
}

func withoutNewFingerprints(diff []DiffEntry) []DiffEntry {
	for _, entry := range diff {
		if entry.After != nil {
			entry.After.Fingerprint = ""
		}
	}
	return diff
}

func (h *handlers) viewPlan(plan service.Plan) Plan {
	diff := withoutNewFingerprints(h.viewDiff(plan.Target, plan.Edits, plan.Forecast))
	return Plan{Target: viewTargetRef(plan.Target), Diff: diff, Digest: plan.Digest, Restarts: plan.Restarts, Checks: each(plan.Checks, viewCheck), Warnings: viewWarnings(plan.Warnings),
		Owner: viewOwner(plan.Owner), Permanent: viewPermanent(plan.Target, plan.Forecast, plan.Edits)}
}

func viewCheck(c check.Check) Check {
	return Check{Name: c.Name, Kind: c.Kind(), Detail: c.String(), LeastSeconds: int(math.Ceil(c.LeastTime().Seconds())), NoData: c.NoData}
}

func (h *handlers) viewOperation(by *access.Caller, t change.Target, req change.Request, op workload.Operation) ShownOperation {
	if op.Key.Kind == workload.KindReplace {
		old, replacement := service.ShowSearched(by, t, req, op.Old), service.ShowSearched(by, t, req, op.Set)
		return ShownOperation{Op: OpEnvReplace, Container: op.Key.Container, Name: op.Key.Name, Old: orDefault(old, ""), New: replacement, Masked: old == nil || replacement == nil}
	}
	view := ShownOperation{Op: Op(op.Key.Kind + ".remove"), Container: op.Key.Container, Sensitive: op.Sensitive, Replace: op.Replace}
	if op.Key == workload.Restart {
		view.Op = OpRestart
	} else if op.Key.Kind == workload.KindProbe {
		view.Probe = ProbeName(op.Key.Name)
	} else {
		view.Name = op.Key.Name
	}
	if v := h.viewValue(t, op.Set); v != nil {
		view.Op = Op(op.Key.Kind + ".set")
		view.ValueFrom, view.KeyVaultURL, view.Identity = v.ValueFrom, v.KeyVaultURL, v.Identity
		view.Value, view.SecretRef, view.Spec, view.Masked, view.Fingerprint = v.Value, v.SecretRef, v.Spec, v.Masked, v.Fingerprint
	}
	if op.Expect != nil {
		if view.Expect = h.viewValue(t, op.Expect.Setting); view.Expect == nil {
			view.Expect = &Value{Absent: true}
		}
	}
	return view
}

func (h *handlers) viewDiff(t change.Target, edits []workload.Edit, forecast owner.Forecast) []DiffEntry {
	outlooks := map[workload.Key]*Outlook{}
	for _, o := range forecast.Outlooks {
		outlooks[o.Key] = &Outlook{Fate: OutlookFate(o.Fate), Detail: o.Detail}
	}
	return each(edits, func(e workload.Edit) DiffEntry {
		return DiffEntry{Container: e.Key.Container, Kind: Kind(e.Key.Kind), Name: e.Key.Name,
			Before: h.viewValue(t, e.Old()), After: h.viewValue(t, e.After), Outlook: outlooks[e.Key]}
	})
}

func viewOwner(o *owner.Owner) *Owner {
	if o == nil {
		return nil
	}
	return &Owner{Tool: string(o.Tool), Name: o.Name, ServerSide: o.ServerSide, Chart: o.Chart, Terraform: workload.ToAPI[TerraformResource](o.Terraform)}
}

func viewPermanent(t change.Target, forecast owner.Forecast, edits []workload.Edit) []Snippet {
	return each(service.Permanent(t, forecast, edits), func(s owner.Snippet) Snippet { return Snippet{Format: s.Format, Content: s.Content, Note: s.Note} })
}

func (h *handlers) viewValue(t change.Target, setting *workload.Setting) *Value {
	if setting == nil {
		return nil
	}
	shown := h.service.Show(t, *setting)
	view := &Value{Value: shown.Value, SecretRef: shown.SecretRef, KeyVaultURL: shown.KeyVaultURL, Identity: shown.Identity, ValueFrom: workload.ToAPI[ValueFrom](shown.ValueFrom),
		Spec: workload.ToAPI[Probe](shown.Probe), Masked: shown.Masked, Erased: shown.Erased, Fingerprint: shown.Fingerprint}
	if view.Spec != nil {
		view.Spec.Masked = shown.Masked
	}
	return view
}

func (h *handlers) viewContainers(t change.Target, state remote.State) []Container {
	w := state.Workload
	return each(w.Containers, func(c workload.Container) Container {
		probe := func(name string) *Probe {
			v := h.viewValue(t, w.Get(workload.Key{Container: c.Name, Kind: workload.KindProbe, Name: name}))
			if v == nil {
				return nil
			}
			v.Spec.Fingerprint = v.Fingerprint
			return v.Spec
		}
		return Container{Name: c.Name, Init: c.Init,
			Probes: Probes{Liveness: probe(workload.Liveness), Readiness: probe(workload.Readiness), Startup: probe(workload.Startup)},
			Env: each(c.Env, func(s workload.Setting) Variable {
				v := h.viewValue(t, &s)
				return Variable{Name: s.Name, Value: v.Value, SecretRef: v.SecretRef, ValueFrom: v.ValueFrom, Masked: v.Masked, Erased: v.Erased, Fingerprint: v.Fingerprint,
					Sticky: slices.Contains(state.Sticky, s.Name)}
			})}
	})
}

func viewSecret(s workload.Setting) Secret {
	return Secret{Name: s.Name, KeyVaultURL: s.Secret.KeyVaultURL, Identity: s.Secret.Identity}
}

func viewUse(u remote.Use) Use {
	return Use{Kind: u.Kind, Name: u.Name, Ref: u.Ref, Key: u.Key, By: u.By, Container: u.Container, Variable: u.Variable, Prefix: u.Prefix, Optional: u.Optional}
}

func viewReader(r remote.Reader) Reader {
	return Reader{Target: viewTargetRef(change.NewTarget(r.Target)), Uses: each(r.Uses, viewUse)}
}

func viewWarnings(warnings []workload.Warning) []Notice {
	return each(warnings, func(w workload.Warning) Notice { return Notice(w) })
}

func viewTargetRef(t change.Target) TargetRef { return TargetRef{ID: t.ID, Ref: t.Ref, Name: t.Name} }

func viewTarget(t change.Target) Target {
	return Target{ID: t.ID, Ref: t.Ref, Name: t.Name, Platform: t.Platform, Kind: t.Kind, Paused: t.Paused, Unfinished: t.Unfinished, WaitingFor: t.WaitingFor}
}
