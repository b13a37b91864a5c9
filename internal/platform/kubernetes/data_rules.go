package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

func checkData(kind string, op workload.Operation, marks secret.SensitiveNames, refuse func(field, detail string)) []workload.Warning {
	_, literal := cmp.Or(op.Set, &workload.Setting{}).Literal()
	switch isSecret := op.Key.Kind == workload.KindSecret; {
	case op.Key == workload.Restart || op.Key.Kind == workload.KindProbe:
		refuse("op", "a "+kind+" runs nothing, and has only keys; name the workload instead")
	case isSecret && kind != remote.KindSecret:
		refuse("op", "a ConfigMap holds no secrets; use env.set and env.remove, or name a Secret")
	case !isSecret && !literal || isSecret && op.Set != nil && op.Set.Secret.Value == nil:
		refuse("value", "a key of a "+kind+" holds a value, not a reference")
	case op.Key.Container != "":
		refuse("container", "a "+kind+" has no containers")
	case len(validation.IsConfigMapKey(op.Key.Name)) > 0:
		refuse("name", `a key has at most 253 letters, digits, "-", "_" and "."`)
	case !isSecret && marks.Hides(op.Set):
		return []workload.Warning{{Code: "secret_literal", Detail: fmt.Sprintf("%q is set in a ConfigMap, so any reader of that can see it; a Secret is safer", op.Key.Name)}}
	}
	return nil
}

// filledBy names the operator that keeps the object's content equal to a source of its own, or is empty.
func (l *dataSnapshot) filledBy() string {
	meta := l.Metadata
	ownedBy := func(kind string) bool {
		return slices.ContainsFunc(meta.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == kind })
	}
	switch {
	case ownedBy("ExternalSecret") || meta.Annotations["reconcile.external-secrets.io/data-hash"] != "":
		return "External Secrets"
	case ownedBy("SealedSecret") || meta.Annotations["sealedsecrets.bitnami.com/managed"] == "true":
		return "Sealed Secrets"
	case meta.Labels["secrets-store.csi.k8s.io/managed"] == "true":
		return "the Secrets Store CSI driver"
	}
	return ""
}

// whyNotEditable returns the refusal of any edit to the object, or nil.
func (l *dataSnapshot) whyNotEditable() *workload.Refusal {
	refuse := func(code, why string) *workload.Refusal {
		return &workload.Refusal{Field: "op", Code: code, Detail: fmt.Sprintf("%s %s %s", l.base.kind.title, l.base.name, why)}
	}
	switch operator := l.filledBy(); {
	case l.Immutable:
		return refuse("object_immutable", "is immutable; make another, and point its readers at that")
	case l.Type == helmSecretType || l.Metadata.Labels["owner"] == "helm" && strings.HasPrefix(l.base.name, "sh.helm.release."):
		return refuse("object_managed", "is Helm's own record of a release; change the release instead")
	case l.Type == tokenSecretType:
		return refuse("object_managed", "is a service account's token, which Kubernetes fills")
	case operator != "":
		return refuse("object_managed", "is filled by "+operator+", which would put the old value back; change it at its source, and then restart its readers")
	}
	return nil
}

// Review implements platform.Snapshot.
func (l *dataSnapshot) Review(ops []workload.Operation, result workload.Result, input remote.ReviewInput) (review remote.Review, _ *workload.Refusal) {
	if refusal := l.whyNotEditable(); refusal != nil {
		return review, refusal
	}
	var readers []string
	for i, step := range result.Steps {
		if _, binary := l.Binary[step.Key.Name]; binary {
			return review, &workload.Refusal{Operation: i, Field: "name", Code: "binary_key", Detail: step.Key.String() + " holds binary data, which Amend leaves alone"}
		}
		for _, reader := range l.State().Readers {
			for _, u := range reader.Uses {
				name := reader.Target.Kind + "/" + reader.Target.Name
				if u.Key == step.Key.Name && step.After == nil && step.Changed() && !u.Optional {
					return review, &workload.Refusal{Operation: i, Field: "name", Code: "key_in_use",
						Detail: fmt.Sprintf("%s is used by %s in %s. Take that away first", step.Key, u.By, name)}
				}
				// A masked key counts even if it would stay the same, so that a plan cannot confirm a guess at it.
				if (u.Key == "" || u.Key == step.Key.Name) && !slices.Contains(review.Restarts, reader.Target.Ref) && (step.After != nil || step.Changed()) {
					review.Restarts, readers = append(review.Restarts, reader.Target.Ref), append(readers, name)
				}
			}
		}
	}
	if readers != nil {
		review.Warnings = []workload.Warning{{Code: remote.CodeRestarts, Detail: "an edit restarts what reads it, one first and then the rest: " + strings.Join(readers, ", ")}}
	}
	review.Forecast, review.Notes = l.forecast(ops, result.Steps, input)
	return review, nil
}

// forecast says what the owner's next run will do to each key.
func (l *dataSnapshot) forecast(ops []workload.Operation, steps []workload.Edit, input remote.ReviewInput) (forecast owner.Forecast, _ remote.Notes) {
	o := l.State().Owner
	if o == nil {
		return forecast, nil
	}
	owned, mark, listed := l.base.ownersFields()
	taken := readNotes(input.Notes, mark)
	forecast.Owner = o
	for i, step := range steps {
		path := l.base.pathOf(step.Key)
		if owned.Has(path) {
			taken.fields.Insert(path)
		}
		fate, why := owner.Kept, "it does not set this key"
		switch sets := taken.fields.Has(path); {
		case !listed || o.Tool == owner.Operator:
			fate, why = owner.Reverted, "it is expected to overwrite what it did not write"
		case ops[i].Undoes:
			why = "the edit takes back an earlier one"
		case sets && step.After != nil && o.Tool == owner.Helm && o.ServerSide:
			fate, why = owner.Blocks, "it applies server-side and sets this key, so it will report a conflict with Amend"
		case sets || owned.Has(fieldpath.MakePathOrDie("stringData", step.Key.Name)):
			fate, why = owner.Reverted, "it sets this key"
		}
		forecast.Outlooks = append(forecast.Outlooks, o.Outlook(step.Key, fate, why))
	}
	return forecast, taken.notes(mark)
}
