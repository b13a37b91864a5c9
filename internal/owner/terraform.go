package owner

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/amend/amend/internal/workload"
)

// ECSService is the type of resource that owns one.
const ECSService = "aws_ecs_service"

// A Resource is one instance of a Terraform resource.
type Resource struct {
	Type    string `json:"type"`
	Address string `json:"address"`
	// State is the name that its state was given, if any.
	State string `json:"state,omitzero"`
}

// Release returns what stands for a Helm release, given the key or the reference of any workload in its namespace.
func Release(workload, name string) string {
	kind, _ := path.Split(workload)
	namespace, _ := path.Split(strings.TrimSuffix(kind, "/"))
	return namespace + "helm-release/" + name
}

// DeclaredAs returns the key under which Terraform would own a target that has this owner, which may be nil.
func (o *Owner) DeclaredAs(targetKey string) string {
	if o != nil && o.Tool == Helm {
		return Release(targetKey, o.Name)
	}
	return targetKey
}

// Under returns the owner of a workload, given the one that its platform shows
// and the resource that is declared to own it. Either may be nil.
func (o *Owner) Under(r *Resource) *Owner {
	if r == nil {
		return o
	}
	under := Owner{Tool: Terraform, Name: r.Address}
	if o != nil {
		under = *o
	}
	under.Terraform = r
	return &under
}

// Under adds what is known of a Terraform resource, if there is one, to the forecast for steps on w.
func (f Forecast) Under(r *Resource, w workload.Workload, steps []workload.Edit) Forecast {
	if f.Owner = f.Owner.Under(r); r == nil || f.Owner.Tool != Terraform {
		return f
	}
	for _, step := range steps {
		if step.Key == workload.Restart {
			continue
		}
		f.Outlooks = append(f.Outlooks, Outlook{Key: step.Key, Fate: Reverted, Ignore: IgnorePath(r.Type, w, step.Key),
			Detail:  fmt.Sprintf("%s may undo the edit to %s", f.Owner.NextRun(), step.Key),
			Misread: strings.HasPrefix(r.Type, "azurerm_") && !w.IsSite && leavesOut(step.After)})
	}
	return f
}

// leavesOut reports whether a setting is a probe that leaves a field which azurerm always sends to its default.
func leavesOut(s *workload.Setting) bool {
	if s == nil || s.Probe == nil {
		return false
	}
	p := s.Probe
	return p.HTTPGet != nil && p.HTTPGet.Scheme == nil || p.PeriodSeconds == nil || p.TimeoutSeconds == nil || p.FailureThreshold == nil ||
		s.Name == workload.Readiness && p.SuccessThreshold == nil
}

// IgnorePath returns the entry of ignore_changes that covers a key in a resource
// of that type. Only on a site is an entry narrower than a container's whole list of variables.
func IgnorePath(resourceType string, w workload.Workload, key workload.Key) string {
	if IsSite(resourceType) {
		return siteIgnorePath(key)
	} else if resourceType == ECSService {
		return "task_definition"
	} else if key.Kind == workload.KindSecret && strings.HasPrefix(resourceType, "azapi_") {
		return "body.properties.configuration.secrets"
	} else if key.Kind == workload.KindSecret {
		return "secret"
	}
	named := func(c workload.Container) bool { return c.Name == key.Container }
	init := w.Container(key.Container).Init
	index := slices.IndexFunc(slices.DeleteFunc(slices.Clone(w.Containers), func(c workload.Container) bool { return c.Init != init }), named)
	root, list, field := "template[0]", "container", "env"
	if strings.HasPrefix(resourceType, "azapi_") {
		if root, list = "body.properties.template", "containers"; init {
			list = "initContainers"
		} else if key.Kind == workload.KindProbe {
			field = "probes"
		}
	} else if init {
		list = "init_container"
	} else if key.Kind == workload.KindProbe {
		field = key.Name + "_probe"
	}
	return fmt.Sprintf("%s.%s[%d].%s", root, list, index, field)
}

func (f Forecast) ignorePaths() []string {
	var paths []string
	for _, o := range f.Outlooks {
		paths = append(paths, o.Ignore)
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

func (f Forecast) terraformWarning() workload.Warning {
	r := f.Owner.Terraform
	detail := "Terraform owns this target as " + r.Address
	if r.State != "" {
		detail += " in " + r.State
	}
	if f.Owner.Tool != Terraform {
		return workload.Warning{Code: "terraform_owns", Detail: detail +
			", so its next apply may upgrade the release and undo the edit; ignore_changes cannot spare a part of a release, so put the edit in its values"}
	}
	detail += fmt.Sprintf(", so its next apply may undo the edit, unless that resource has lifecycle { ignore_changes = [%s] }", strings.Join(f.ignorePaths(), ", "))
	if slices.ContainsFunc(f.Outlooks, func(o Outlook) bool { return o.Misread }) {
		detail += ". Even then azurerm writes back a probe without a scheme as TCP, and a timing that is left out as 0, so set the scheme and every timing"
	}
	return workload.Warning{Code: "terraform_owns", Detail: detail}
}

func (f Forecast) ignoreChanges() Snippet {
	return Snippet{Format: "terraform", Content: "lifecycle {\n  ignore_changes = [\n    " + strings.Join(f.ignorePaths(), ",\n    ") + ",\n  ]\n}\n",
		Note: fmt.Sprintf("Add this to %s, unless it is there. Terraform then leaves each of these alone, even what it set there itself.", f.Owner.Name)}
}
