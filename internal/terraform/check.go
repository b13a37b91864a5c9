package terraform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/workload"
)

// A Verdict is what is wrong with applying a resource.
type Verdict string

// The verdicts.
const (
	Removes    Verdict = "removes"
	Overwrites Verdict = "overwrites"
	// Restores brings back what a change removed.
	Restores  Verdict = "restores"
	OneString Verdict = "command_is_one_string"
	Unknown   Verdict = "unknown"
)

const remedyUnknown = "apply what it depends on first and plan again, or accept this with --allow-unknown"

// A Finding is one thing to look at before applying.
type Finding struct {
	Address   string        `json:"address"`
	Verdict   Verdict       `json:"verdict"`
	Target    string        `json:"target,omitempty"`
	Container string        `json:"container,omitempty"`
	Kind      workload.Kind `json:"kind,omitempty"`
	Name      string        `json:"name,omitempty"`
	ChangeID  string        `json:"changeId,omitempty"`
	Author    string        `json:"author,omitempty"`
	Detail    string        `json:"detail"`
	Remedy    string        `json:"remedy"`
}

// A Report is the outcome of checking a plan.
type Report struct {
	// Checked counts the resources that write a workload or a release.
	Checked  int       `json:"checked"`
	Findings []Finding `json:"findings"`
	// Skipped names the workloads that this Amend does not manage.
	Skipped []string `json:"skipped,omitempty"`
}

// A Checker holds plans against what has been set through Amend. It sends the server only ids and names.
type Checker struct {
	Amend *client.Client
	// AzAPIVersion, such as 2.4.0, may be empty.
	AzAPIVersion string
	// Accept lists the addresses, names and changes whose findings are meant.
	Accept []string
}

// A write is one resource's planned write to a workload.
type write struct {
	*tfjson.ResourceChange
	// id is empty when it is not known until apply, and before is nil unless the provider read it from the workload.
	id            string
	before, after writer
}

// Check returns what applying a plan would undo.
func (c Checker) Check(ctx context.Context, plan Plan) (Report, error) {
	report := Report{Findings: []Finding{}}
	for _, change := range plan.changes {
		if change.Type == typeRelease && change.Change.After != nil {
			var r release
			if err := recode(change.Change.After, &r); err != nil {
				return report, fmt.Errorf("%s: %w", change.Address, err)
			}
			report.Checked, report.Findings = report.Checked+1, append(report.Findings, r.findings(change.Address)...)
			continue
		}
		w, err := c.writeOf(plan, change)
		if err == nil && w != nil {
			err = c.checkWrite(ctx, plan, w, &report)
		}
		if err != nil {
			return report, fmt.Errorf("%s: %w", change.Address, err)
		}
	}
	report.Findings = slices.DeleteFunc(report.Findings, func(f Finding) bool {
		return slices.ContainsFunc(c.Accept, func(name string) bool {
			return name != "" && (name == f.Address || name == f.Name || name == f.ChangeID)
		})
	})
	return report, nil
}

// writeOf returns nil for a change that writes no existing workload.
func (c Checker) writeOf(plan Plan, change *tfjson.ResourceChange) (*write, error) {
	actions := change.Change.Actions
	if !actions.Create() && !actions.Update() && !actions.Delete() && !actions.Replace() {
		return nil, nil
	}
	if owner.IsSite(change.Type) {
		return siteWrite(change)
	}
	switch change.Type {
	case owner.ECSService:
		return plan.serviceWrite(change)
	case typeApp, typeJob:
		return azurermWrite(change)
	case typeAzAPI, typeAzAPIUpdate, typeAzAPIAction:
		return c.azapiWrite(change)
	}
	return nil, nil
}

func azurermWrite(change *tfjson.ResourceChange) (*write, error) {
	var before, after azurerm
	if err := errors.Join(recode(change.Change.Before, &before), recode(change.Change.After, &after)); err != nil {
		return nil, err
	}
	w := &write{ResourceChange: change, id: before.ID.value, before: before, after: after}
	switch actions := change.Change.Actions; {
	case actions.Create(): // it refuses to create what exists
		return nil, nil
	case actions.Delete():
		w.after = deletion{}
	case actions.Update() && change.Type == typeApp && sameTemplate(change.Change):
		return nil, nil // it then sends back the template that it reads
	}
	return w, nil
}

func sameTemplate(change *tfjson.Change) bool {
	before, _ := change.Before.(map[string]any)
	after, _ := change.After.(map[string]any)
	return reflect.DeepEqual(before["template"], after["template"])
}

func (c Checker) azapiWrite(change *tfjson.ResourceChange) (*write, error) {
	var before, a azapi
	if err := errors.Join(recode(change.Change.Before, &before), recode(change.Change.After, &a)); err != nil {
		return nil, err
	}
	actions := change.Change.Actions
	destroys := actions.Delete() || actions.Replace()
	switch {
	case change.Type == typeAzAPI && actions.Create(), change.Type == typeAzAPIUpdate && actions.Delete():
		return nil, nil
	case change.Type == typeAzAPI && actions.Delete() && before.writesWorkload():
		return &write{ResourceChange: change, id: before.target(), after: deletion{}}, nil
	case change.Type == typeAzAPIAction && before.When.value == "destroy" && destroys:
		a = before
	case a.When.value == "destroy":
		return nil, nil
	}
	method, isAction := strings.ToUpper(a.Method.value), change.Type == typeAzAPIAction
	switch {
	case !a.writesWorkload(), isAction && (a.Action.value != "" || !a.Method.unknown && !slices.Contains([]string{"PUT", "PATCH", "DELETE"}, method)):
		return nil, nil
	case isAction && method == "DELETE":
		return &write{ResourceChange: change, id: a.target(), after: deletion{}}, nil
	}
	id := a.target()
	if change.Type == typeAzAPI {
		id = before.target()
	}
	if err := a.prepare(change.Type, c.AzAPIVersion); err != nil {
		return nil, err
	}
	return &write{ResourceChange: change, id: id, after: a}, nil
}

func (c Checker) checkWrite(ctx context.Context, plan Plan, w *write, report *Report) error {
	unknown := func(why, remedy string) error {
		report.Checked++
		report.Findings = append(report.Findings, Finding{Address: w.Address, Verdict: Unknown, Target: w.id, Detail: w.Address + " was not checked: " + why, Remedy: remedy})
		return nil
	}
	if w.id == "" {
		return unknown("the workload that it writes is not known until apply", remedyUnknown)
	}
	target, err := client.Retry[client.LiveTarget](ctx, func() (*http.Response, error) { return c.Amend.GetTarget(ctx, w.id, nil) })
	if problem, refused := errors.AsType[*client.Problem](err); refused {
		if optional := owner.IsSite(w.Type) || w.Type == owner.ECSService; optional && (problem.Code == "platform_forbidden" || problem.Code == "forbidden") ||
			w.Type == owner.ECSService && problem.Code == "invalid_target" { // the role and the grant for these are optional, as AWS is
			report.Skipped = append(report.Skipped, w.Address+": "+problem.Detail)
			return nil
		}
		switch problem.Code {
		case "target_not_found", "target_out_of_scope":
			report.Skipped = append(report.Skipped, w.Address+": "+problem.Detail)
			return nil
		case "forbidden":
			return unknown(problem.Detail, "give this caller a viewer's grant on it")
		}
	}
	if err != nil {
		return err
	}
	blame, err := client.Retry[client.BlameList](ctx, func() (*http.Response, error) { return c.Amend.GetBlame(ctx, w.id) })
	if err != nil {
		return err
	}
	report.Checked++
	j := judge{write: w, live: NewLive(target), plan: plan}
	for _, b := range blame.Items {
		key := workload.Key{Container: b.Container, Kind: workload.Kind(b.Kind), Name: b.Name}
		kept, destroyed := plan.resourcesOf(target.Ref, key)
		switch {
		case j.live.Get(key) == nil || key.Kind == workload.KindSecret:
		case kept == "" && destroyed != "":
			if e := j.after.effectOn(j.live.Workload, key); e.setting != nil {
				f := j.finding(Restores, key, origin{text: destroyed + " destroys in this plan"}, e.why)
				f.Remedy = "destroy that by itself first, with -target, and plan again"
				report.Findings = append(report.Findings, f)
			}
		case b.Source == client.BlameSourceChange:
			report.Findings = append(report.Findings, j.setting(key, originOf(b.Actor, "set", b.ChangeID), b.Time)...)
		case kept != "": // it was imported or adopted, which writes nothing
			report.Findings = append(report.Findings, j.setting(key, origin{text: kept + " owns"}, b.Time)...)
		}
	}
	removals, err := c.removals(ctx, j)
	report.Findings = append(report.Findings, removals...)
	return err
}

// removals finds what the write would bring back, among the target's last thousand changes.
func (c Checker) removals(ctx context.Context, j judge) (found []Finding, _ error) {
	changes, err := client.Retry[client.ChangeList](ctx, func() (*http.Response, error) {
		return c.Amend.ListChanges(ctx, &client.ListChangesParams{Target: j.id, Limit: new(int32(1000))})
	})
	if err != nil {
		return nil, err
	}
	seen := map[workload.Key]bool{}
	for _, change := range changes.Items {
		for _, edit := range change.Diff {
			key := workload.Key{Container: edit.Container, Kind: workload.Kind(edit.Kind), Name: edit.Name}
			if !change.Applied || seen[key] {
				continue
			}
			if seen[key] = true; edit.After == nil && j.live.Container(key.Container) != nil && j.live.Get(key) == nil {
				if e := j.after.effectOn(j.live.Workload, key); e.setting != nil {
					found = append(found, j.finding(Restores, key, originOf(change.Actor, "removed", change.ID), e.why))
				}
			}
		}
	}
	return found, nil
}

// resourcesOf returns the address of a resource of Amend's provider that owns a key after the plan, and of one that it destroys.
func (p Plan) resourcesOf(ref string, key workload.Key) (kept, destroyed string) {
	owns := func(attributes any) bool {
		var a struct {
			Ref                           string `json:"target_ref"`
			Target, Container, Name, Type string
			Values                        map[string]string
			SecretRefs                    map[string]string `json:"secret_refs"`
			Hidden                        []string          `json:"values_wo_names"`
		}
		if recode(attributes, &a) != nil {
			return false
		}
		names := slices.Concat([]string{cmp.Or(a.Name, a.Type)}, a.Hidden, slices.Collect(maps.Keys(a.Values)), slices.Collect(maps.Keys(a.SecretRefs)))
		return slices.Contains(names, key.Name) && (a.Container == key.Container || a.Container == unknownMark) &&
			slices.ContainsFunc([]string{ref, path.Base(ref)}, func(spelling string) bool {
				return strings.EqualFold(a.Ref, spelling) || strings.EqualFold(a.Target, spelling)
			})
	}
	for _, c := range p.changes {
		switch {
		case strings.TrimSuffix(c.Type, "s") != "amend_"+string(key.Kind): // amend_envs counts as amend_env
		case owns(c.Change.After):
			kept = c.Address
		case owns(c.Change.Before):
			destroyed = c.Address
		}
	}
	return kept, destroyed
}

// An origin says what makes a setting Amend's.
type origin struct{ text, changeID, author string }

func originOf(by client.Actor, did, changeID string) origin {
	return origin{text: by.Title() + " " + did + " in " + changeID, changeID: changeID, author: by.Title()}
}

// A judge holds one write against its workload.
type judge struct {
	*write
	live Live
	plan Plan
}

// setting judges one live setting of Amend's, and returns at most one finding.
func (j judge) setting(key workload.Key, from origin, at time.Time) []Finding {
	e := j.after.effectOn(j.live.Workload, key)
	_, masked := j.live.Masked[key]
	verdict := Overwrites
	switch {
	case e.spares:
		return nil
	case e.unknown:
		verdict, e.why = Unknown, cmp.Or(e.why, "a value is not known until apply")
	case e.setting == nil:
		verdict = Removes
	case !masked && workload.Equivalent(e.setting, j.live.Get(key)):
		return nil
	case !masked:
	// A masked value can only be compared with what the provider read when it planned. The plan's time has whole seconds.
	case j.before == nil || at.After(j.plan.madeAt.Add(time.Second)):
		verdict, e.why = Unknown, "it is masked, and the plan did not read it"
	case e.why != misread && sameEffects(e, j.before.effectOn(j.live.Workload, key)):
		return nil
	}
	return []Finding{j.finding(verdict, key, from, e.why)}
}

func (j judge) finding(verdict Verdict, key workload.Key, from origin, why string) Finding {
	f := Finding{Address: j.Address, Verdict: verdict, Target: j.live.Target.Ref, Container: key.Container, Kind: key.Kind, Name: key.Name, ChangeID: from.changeID, Author: from.author}
	does := map[Verdict]string{Removes: "would remove", Overwrites: "would overwrite", Restores: "would bring back", Unknown: "may undo"}[verdict]
	f.Detail = strings.TrimSuffix(fmt.Sprintf("%s %s %s of %s, which %s: %s", j.Address, does, key, j.live.Name, from.text, why), ": ")
	_, destroyed := j.after.(deletion)
	switch {
	case destroyed || j.Change.Actions.Replace() && (j.Type == typeApp || j.Type == typeJob || j.Type == typeAzAPI || owner.IsSite(j.Type)):
		f.Remedy = "ignore_changes does not outlast the workload; keep the setting as an amend_env or amend_probe (amend tf export " + j.live.Name + ")"
	case why == misread:
		f.Remedy = "set the probe's scheme and every timing, as amend_probe does; then plan again"
	case j.Type == typeAzAPIUpdate || j.Type == typeAzAPIAction:
		f.Remedy = "make the body agree with the live workload, or use amend_env or amend_probe in place of this resource"
	default:
		f.Remedy = fmt.Sprintf("add lifecycle { ignore_changes = [%s] } to the resource, or make its code agree (amend tf export %s); then plan again",
			owner.IgnorePath(j.Type, j.live.Workload, key), j.live.Name)
	}
	return f
}
