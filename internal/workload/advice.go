package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// advise warns of edits that are valid but may not do what the caller meant.
// It treats a step alike whether or not it changed anything, so that a warning
// cannot confirm a guess at a masked value.
func advise(after Workload, steps []Edit) []Warning {
	var warnings []Warning
	users := map[string]map[string][]string{} // by container, then by the name used
	for _, step := range steps {
		warn := func(code, format string, args ...any) {
			warnings = append(warnings, Warning{Code: code, Detail: step.Key.String() + " " + fmt.Sprintf(format, args...)})
		}
		if step.Key.Kind == KindProbe {
			adviseProbe(step, warn)
			continue
		} else if step.Key.Container == "" { // the rest is about a process's variables
			continue
		} else if after.Unordered {
			adviseName(after.Container(step.Key.Container).Env, step, warn)
			continue
		}
		c := after.Container(step.Key.Container)
		if users[c.Name] == nil {
			users[c.Name] = usersByName(c.Env)
		}
		if used := users[c.Name][step.Key.Name]; len(used) > 0 && step.Old() != nil {
			if step.After == nil {
				warn("reference_broken", "is used by %s, which will now hold the text $(%s) itself", List(used), step.Key.Name)
			} else {
				warn("value_referenced", "is used by %s, which will follow its value", List(used))
			}
		}
		if len(step.Before) > 1 {
			warn("duplicate_name", "is listed %d times; an edit applies to all of them", len(step.Before))
		}
		adviseName(c.Env, step, warn)
		if step.After != nil {
			adviseValue(c.Env, *step.After, warn)
		}
	}
	return warnings
}

type warnFunc func(code, format string, args ...any)

func usersByName(env []Setting) map[string][]string {
	users := map[string][]string{}
	for _, s := range env {
		for _, name := range references(s) {
			if !slices.Contains(users[name], s.Name) {
				users[name] = append(users[name], s.Name)
			}
		}
	}
	return users
}

func adviseName(env []Setting, step Edit, warn warnFunc) {
	if step.Old() != nil {
		return
	}
	for _, other := range env {
		if other.Name != step.Key.Name && strings.EqualFold(other.Name, step.Key.Name) {
			warn("similar_name", "differs from %q only in letter case; they are two variables", other.Name)
			return
		}
	}
}

func adviseValue(env []Setting, s Setting, warn warnFunc) {
	text, _ := s.Literal()
	if strings.Contains(text, "$$") {
		warn("dollar_escape", "is stored as sent, but $$ is an escape on the platform, so the process may see one $; double each $ to keep it")
	}
	if strings.HasPrefix(strings.ToLower(text), "secretref:") {
		warn("secretref_literal", `is set to literal text; "secretref:" means something only to the Azure CLI, so use "secretRef" to refer to a secret`)
	}
	if SiteReference(text) != "" || strings.HasPrefix(strings.ToLower(text), "keyvaultref:") {
		warn("vault_literal", `is set to literal text, since only App Service resolves such a reference; make it a secret (on a Container App, one with "keyVaultUrl") and refer to that`)
	}
	own := lastIndex(env, s.Name)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(references(s)))) {
		if slices.IndexFunc(env, func(other Setting) bool { return other.Name == name }) > own {
			warn("forward_reference", "uses %q, which is listed after it and so is not expanded; remove this variable and set it again to move it", name)
		}
	}
}

func adviseProbe(step Edit, warn warnFunc) {
	switch p := or(step.After, Setting{Probe: &Probe{}}).Probe; {
	case p.HTTPGet != nil && step.Changed() && !strings.HasPrefix(cmp.Or(or(p.HTTPGet.Path, ""), "/"), "/"):
		warn("path_without_slash", `has a path that does not start with "/"`)
	case p.Exec != nil && len(p.Exec.Command) == 1 && strings.ContainsAny(p.Exec.Command[0], " \t"):
		warn("command_not_split", `has one word with spaces in it, which runs as a file name; split it, as in ["program", "-q", "ping"]`)
	}
}
