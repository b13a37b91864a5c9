package owner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"sigs.k8s.io/yaml"

	"github.com/amend/amend/internal/workload"
)

// A Snippet is text for the owner's own configuration, which makes an edit permanent.
type Snippet struct {
	// Format is helm-values, helm-list-items, terraform, container or argocd.
	Format  string
	Content string
	Note    string
}

// Snippets expresses edits for their owner. It shows whatever values the edits
// hold, so secrets must have been masked in them.
func (f Forecast) Snippets(edits []workload.Edit) (snippets []Snippet) {
	o := f.Owner
	edits = slices.DeleteFunc(slices.Clone(edits), func(e workload.Edit) bool { return e.Key == workload.Restart })
	if o != nil && o.Tool == Terraform && len(edits) > 0 {
		return []Snippet{f.ignoreChanges()}
	}
	if o == nil || o.Object.PodSpec == "" || len(edits) == 0 {
		return nil
	}
	edits = definedBeforeUse(edits)
	values, rest := f.bitnamiValues(edits)
	// The chart runs these values through its template engine.
	literal := func(data []byte) []byte { return []byte(strings.ReplaceAll(string(data), "{{", "{{`{{`}}")) }
	if len(values.Custom) > 0 {
		data := literal(toJSON(values))
		snippets = append(snippets, Snippet{Format: "helm-values", Content: toYAML(data),
			Note: "Merge this into the release's values; in a chart with several components it goes under the component's key, such as primary."},
			Snippet{Format: "terraform", Content: terraformValues(data), Note: "Add this entry to the values of the helm_release."})
	}
	// Helm replaces a list whole, and Amend cannot read the release's own. So these are not values, which would drop its entries.
	if len(values.ExtraEnvVars) > 0 {
		snippets = append(snippets, Snippet{Format: "helm-list-items", Content: toYAML(literal(toJSON(values.ExtraEnvVars))),
			Note: "Add these to the end of extraEnvVars in the release's values, after any entries that helm get values shows there."})
	}
	if len(rest) > 0 {
		snippets = append(snippets, o.fragment(rest))
	}
	if o.Tool == ArgoCD {
		snippets = append(snippets, o.ignoreRule(edits))
	}
	return snippets
}

// definedBeforeUse orders edits as the core orders new variables.
func definedBeforeUse(edits []workload.Edit) []workload.Edit {
	var ops []workload.Operation
	for _, e := range edits {
		op := workload.Operation{Key: workload.Key{Kind: workload.KindEnv, Name: e.Key.Name}, Set: e.After}
		if e.Key.Kind == workload.KindEnv && !slices.ContainsFunc(ops, func(other workload.Operation) bool { return other.Key == op.Key }) {
			ops = append(ops, op)
		}
	}
	result, _ := workload.Apply(workload.Workload{Containers: []workload.Container{{}}}, ops) // nothing in them can be refused
	place := func(e workload.Edit) int {
		return slices.IndexFunc(result.Workload.Containers[0].Env, func(s workload.Setting) bool { return s.Name == e.Key.Name })
	}
	return slices.SortedStableFunc(slices.Values(edits), func(a, b workload.Edit) int { return place(a) - place(b) })
}

type variable struct {
	Name      string           `json:"name"`
	Value     *string          `json:"value,omitzero"`
	ValueFrom *workload.Source `json:"valueFrom,omitzero"`
}

func variableOf(s *workload.Setting) variable {
	return variable{Name: s.Name, Value: s.Value, ValueFrom: s.ValueFrom}
}

type probeSwitch struct {
	Enabled bool `json:"enabled"`
}

// bitnami has the custom probes because the chart overrides the handler of the
// plain ones. A custom probe replaces the whole probe, so it carries every timing.
type bitnami struct {
	ExtraEnvVars []variable                 `json:"-"`
	Custom       map[string]*workload.Probe `json:",embed"`
	Liveness     *probeSwitch               `json:"livenessProbe,omitzero"`
	Readiness    *probeSwitch               `json:"readinessProbe,omitzero"`
	Startup      *probeSwitch               `json:"startupProbe,omitzero"`
}

// bitnamiValues returns the values for the edits that they can express, and the other edits.
func (f Forecast) bitnamiValues(edits []workload.Edit) (values bitnami, rest []workload.Edit) {
	values.Custom = map[string]*workload.Probe{}
	switches := map[string]**probeSwitch{workload.Liveness: &values.Liveness, workload.Readiness: &values.Readiness, workload.Startup: &values.Startup}
	for _, e := range edits {
		isProbe := e.Key.Kind == workload.KindProbe
		// One that the release already has would be listed twice, which Helm 4 refuses.
		listed := slices.ContainsFunc(f.Outlooks, func(o Outlook) bool { return o.Key == e.Key && o.OwnerSets })
		switch {
		case e.Key.Container != f.Owner.BitnamiContainer || !isProbe && (e.After == nil || listed):
			rest = append(rest, e)
		case !isProbe:
			values.ExtraEnvVars = append(values.ExtraEnvVars, variableOf(e.After))
		case e.After == nil:
			*switches[e.Key.Name] = &probeSwitch{}
			values.Custom[customKey(e.Key.Name)] = nil
		default:
			values.Custom[customKey(e.Key.Name)] = e.After.Probe.WithTimings()
		}
	}
	return values, rest
}

func customKey(probe string) string {
	return "custom" + strings.ToUpper(probe[:1]) + probe[1:] + "Probe"
}

type container struct {
	Name   string                     `json:"name"`
	Env    []variable                 `json:"env,omitempty"`
	Probes map[string]*workload.Probe `json:",embed"`
}

func (o *Owner) listOf(container string) string {
	if slices.Contains(o.Object.InitContainers, container) {
		return "initContainers"
	}
	return "containers"
}

// fragment shows the edited parts of each container.
func (o *Owner) fragment(edits []workload.Edit) Snippet {
	note := "This is the result in the pod's spec; put it in the manifest that is deployed."
	if o.Chart != "" {
		note = fmt.Sprintf("This is the result in the pod's spec. Which key of the values gives it depends on the chart, %s.", o.Chart)
	} else if o.Tool == Operator {
		note = fmt.Sprintf("This is the result in the pod's spec. Which field of %s gives it depends on the operator.", o.Name)
	}
	lists := map[string][]*container{}
	for _, e := range edits {
		list := o.listOf(e.Key.Container)
		i := slices.IndexFunc(lists[list], func(c *container) bool { return c.Name == e.Key.Container })
		if i < 0 {
			i, lists[list] = len(lists[list]), append(lists[list], &container{Name: e.Key.Container, Probes: map[string]*workload.Probe{}})
		}
		switch c := lists[list][i]; {
		case e.After == nil:
			note += fmt.Sprintf(" Leave out %s.", e.Key)
		case e.After.Probe != nil:
			c.Probes[e.Key.Name+"Probe"] = e.After.Probe.WithTimings()
		default:
			c.Env = append(c.Env, variableOf(e.After))
		}
	}
	return Snippet{Format: "container", Content: toYAML(toJSON(lists)), Note: note}
}

// ignoreRule names the fields by path, which also covers one that was removed and so has no manager.
func (o *Owner) ignoreRule(edits []workload.Edit) Snippet {
	type difference struct {
		Group     string   `json:"group"`
		Kind      string   `json:"kind"`
		Namespace string   `json:"namespace"`
		Name      string   `json:"name"`
		Paths     []string `json:"jqPathExpressions"`
	}
	var rule struct {
		Spec struct {
			IgnoreDifferences []difference `json:"ignoreDifferences"`
			SyncPolicy        struct {
				SyncOptions []string `json:"syncOptions"`
			} `json:"syncPolicy"`
		} `json:"spec"`
	}
	d := difference{Group: o.Object.Group, Kind: o.Object.Kind, Namespace: o.Object.Namespace, Name: o.Object.Name}
	for _, e := range edits {
		field := fmt.Sprintf(".env[]? | select(.name == %s)", toJSON(e.Key.Name))
		if e.Key.Kind == workload.KindProbe {
			field = "." + e.Key.Name + "Probe"
		}
		d.Paths = append(d.Paths, fmt.Sprintf(".%s.%s[] | select(.name == %s) | %s", o.Object.PodSpec, o.listOf(e.Key.Container), toJSON(e.Key.Container), field))
	}
	rule.Spec.IgnoreDifferences, rule.Spec.SyncPolicy.SyncOptions = []difference{d}, []string{"RespectIgnoreDifferences=true"}
	return Snippet{Format: "argocd", Content: toYAML(toJSON(rule)),
		Note: "Or have Argo CD leave these fields alone, by adding this to the Application. Without the sync option, a sync still overwrites them."}
}

// These convert documents that were built here from decoded JSON, so they cannot fail.

func toJSON(v any) []byte {
	data, _ := json.Marshal(v, json.Deterministic(true))
	return data
}

// flowYAML escapes what JSON allows in a string but YAML would refuse or fold.
func flowYAML(data []byte) string {
	var out strings.Builder
	for _, r := range string(data) {
		if r > '~' {
			fmt.Fprintf(&out, `\U%08x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func toYAML(data []byte) string {
	text, _ := yaml.JSONToYAML([]byte(flowYAML(data)))
	return string(text)
}

func terraformValues(data []byte) string {
	var value ctyjson.SimpleJSONValue
	_ = value.UnmarshalJSON(data)
	file := hclwrite.NewEmptyFile()
	entry := hclwrite.TokensForFunctionCall("yamlencode", hclwrite.TokensForValue(value.Value))
	if cty.NormalizeString(string(data)) != string(data) { // Terraform would rewrite this Unicode
		entry = hclwrite.TokensForValue(cty.StringVal(flowYAML(data)))
	}
	file.Body().SetAttributeRaw("values", hclwrite.TokensForTuple([]hclwrite.Tokens{entry}))
	return string(file.Bytes())
}
