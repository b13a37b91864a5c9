package appservice

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

var (
	windowsName = regexp.MustCompile(`^[\w.:-]+$`)
	linuxName   = regexp.MustCompile(`^[\w.]+$`)

	refusedNames  = []string{"WEBSITE_AUTH_ENABLED", "AZUREBLOBSTORAGE__CONNECTIONSTRING"}
	injectedNames = []string{"WEBSITE_SITE_NAME", "WEBSITE_OWNER_NAME", "REGION_NAME", "HOME"}
)

// safeLinuxName is the lowest limit that Linux has been known to cut a name to.
const safeLinuxName = 53

// check never refuses a removal, so that what is live can be removed whatever rule it breaks.
func check(_ string, ops []workload.Operation) (warnings []workload.Warning, refusals []workload.Refusal) {
	seen := map[string]int{}
	for i, op := range ops {
		refuse := func(field, detail string) {
			refusals = append(refusals, workload.Refusal{Operation: i, Field: field, Code: "invalid_operation", Detail: detail})
		}
		name := strings.ToUpper(op.Key.Name)
		if first, twice := seen[name]; twice && op.Key.Kind == ops[first].Key.Kind {
			refuse("name", fmt.Sprintf("operation %d names the same variable, since a site's names ignore letter case; keep one of the two", first))
		}
		switch seen[name] = i; {
		case op.Key.Kind == workload.KindSecret:
			refuse("op", "a site has no secrets of its own; set a variable to a Key Vault reference")
		case op.Set == nil:
		case op.Set.Probe != nil:
			checkProbe(op.Set, refuse)
		case op.Set.SecretRef != "" || op.Set.ValueFrom != nil:
			refuse(map[bool]string{true: "secretRef", false: "valueFrom"}[op.Set.ValueFrom == nil],
				"a site refers to a secret by a value such as @Microsoft.KeyVault(VaultName=VAULT;SecretName=SECRET)")
		case slices.Contains(refusedNames, name):
			refuse("name", "App Service keeps this name for itself")
		case slices.Contains(injectedNames, name):
			warnings = append(warnings, workload.Warning{Code: "reserved_name", Detail: fmt.Sprintf("App Service sets %q itself, and may override or refuse it", op.Key.Name)})
		}
	}
	return warnings, refusals
}

// checkProbe lets a field that has its default pass, since tools spell those out.
func checkProbe(s *workload.Setting, refuse func(field, detail string)) {
	path := *cmp.Or(cmp.Or(s.Probe.HTTPGet, &workload.HTTPGet{}).Path, new(""))
	switch {
	case s.Name != workload.Readiness:
		refuse("probe", "a site has only a readiness probe, which is its health check")
	case !workload.Equivalent(s, workload.HealthPath(path)):
		refuse("spec", "a site's health check is httpGet.path alone, with no port, scheme, header or timing")
	case !strings.HasPrefix(path, "/") || strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' }):
		refuse("spec/httpGet/path", `give a path that starts with "/" and has no space`)
	}
}

// Review implements platform.Snapshot.
func (s *snapshot) Review(ops []workload.Operation, result workload.Result, _ remote.ReviewInput) (review remote.Review, _ *workload.Refusal) {
	warn := func(code, format string, args ...any) {
		review.Warnings = append(review.Warnings, workload.Warning{Code: code, Detail: fmt.Sprintf(format, args...)})
	}
	var swapped []string
	for i, step := range result.Steps {
		v := cmp.Or(step.After, step.Old())
		switch {
		case step.Key == workload.Restart:
			review.Restarts = []string{s.state.Target.Ref}
			continue
		case v == nil:
			continue
		case step.Key.Kind == workload.KindProbe:
			swapped = append(swapped, "the health check path")
			continue
		case !s.sticky.keep(*v):
			swapped = append(swapped, strconv.Quote(step.Key.Name))
		}
		if why := s.whyNotNew(step, result.Workload, ops[i].Undoes); why != "" {
			return review, &workload.Refusal{Operation: i, Field: "name", Code: "invalid_operation", Detail: why}
		} else if step.After != nil && s.resource.isLinux() {
			adviseLinux(*step.After, warn)
		}
	}
	if swapped != nil && len(s.others) > 0 {
		var slots []string
		for _, other := range s.others {
			slots = append(slots, slotName(other))
		}
		warn("swap_carries", "a swap with %s would carry the edit to %s away to that slot, and bring its value here; only a sticky setting stays",
			strings.Join(slices.Sorted(slices.Values(slots)), " or "), strings.Join(swapped, ", "))
	}
	if s.state.Busy {
		warn("site_busy", "the change would wait, because %s", s.state.BusyWith)
	}
	return review, nil
}

// whyNotNew returns why a step cannot add its variable, or "". A name that comes back has been taken before.
func (s *snapshot) whyNotNew(step workload.Edit, after workload.Workload, comesBack bool) string {
	connectionType, name := workload.ConnectionOf(step.Key.Name)
	switch {
	case step.After == nil || step.Old() != nil:
		return ""
	case !comesBack && s.resource.isLinux() && !linuxName.MatchString(name):
		return `on a Linux site a name has only letters, digits, "_" and "."; .NET reads "__" as ":"`
	case !comesBack && !windowsName.MatchString(name):
		return `on a site a name has only letters, digits, "_", ".", ":" and "-"`
	case connectionType == "":
		return ""
	}
	var rivals []string
	for _, v := range after.Containers[0].Env {
		if _, other := workload.ConnectionOf(v.Name); isConnection(v) && strings.EqualFold(other, name) && v.Name != step.Key.Name {
			rivals = append(rivals, v.Name)
		}
	}
	for other, entry := range s.settings.connections {
		if v := s.state.Workload.Get(workload.Key{Container: container, Kind: workload.KindEnv, Name: workload.ConnectionVariable(entry.Type, other)}); strings.EqualFold(other, name) && (v == nil || !isConnection(*v)) {
			return fmt.Sprintf("the site has a connection string %q of type %s, which Amend leaves alone", other, entry.Type)
		}
	}
	if rivals != nil {
		return fmt.Sprintf("the connection string %q is also %s; remove that in the same change to give it another type", name, workload.List(rivals))
	}
	return ""
}

func adviseLinux(v workload.Setting, warn func(code, format string, args ...any)) {
	if strings.Contains(v.Name, ".") {
		warn("name_rewritten", "on Linux the process gets %q as %q", v.Name, strings.ReplaceAll(v.Name, ".", "_"))
	}
	if len(v.Name) > safeLinuxName {
		warn("name_rewritten", "on Linux a name as long as %q has been known to be cut short without an error", v.Name)
	}
	if strings.ContainsAny(*literal(&v), `$\`) {
		warn("dollar_escape", `%q is stored as sent, but on Linux $ and \ may need a \ before them to reach the process`, v.Name)
	}
}
