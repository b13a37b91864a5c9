package workload

import (
	"fmt"
	"slices"
)

// A Result is a workload with a change applied.
type Result struct {
	Workload Workload
	// Steps has one entry for each operation, in order, even if it changed nothing.
	Steps    []Edit
	Warnings []Warning
}

// Edits returns the steps that changed something.
func (r Result) Edits() []Edit {
	return slices.DeleteFunc(slices.Clone(r.Steps), func(e Edit) bool { return !e.Changed() })
}

// Apply returns w with all of ops applied, or the Refusal of the first that
// cannot be. Whatever ops do not name keeps its spelling and its order.
//
// An existing setting is edited where it stands, every occurrence of it. A new
// one goes last, unless a variable refers to it as $(NAME): a reference only
// sees what is listed before it.
func Apply(w Workload, ops []Operation) (Result, *Refusal) {
	a := application{w: w.clone(), added: map[string][]Setting{}, seen: map[Key]int{}}
	for i, op := range ops {
		if refusal := a.apply(i, op); refusal != nil {
			refusal.Operation = i
			return Result{}, refusal
		}
	}
	for name, added := range a.added {
		c := a.w.Container(name)
		c.Env = insertBeforeUse(c.Env, added)
	}
	if a.w.IsSite || a.w.Unordered {
		for _, c := range a.w.Containers {
			SortByName(c.Env)
		}
	}
	if a.w.IsSite {
		return Result{Workload: a.w, Steps: a.steps}, nil
	}
	return Result{Workload: a.w, Steps: a.steps, Warnings: append(a.warnings, advise(a.w, a.steps)...)}, nil
}

type application struct {
	w        Workload
	steps    []Edit
	warnings []Warning
	added    map[string][]Setting // new variables by container, placed last of all
	seen     map[Key]int
}

func (a *application) apply(index int, op Operation) *Refusal {
	key, refusal := a.w.resolve(op.Key)
	if refusal != nil {
		return refusal
	}
	if a.w.IsSite {
		key = a.w.Spelled(key)
		op = op.respelled(key.Name)
	}
	if first, ok := a.seen[key]; ok {
		return repeated(key, first, index)
	}
	a.seen[key] = index

	list := a.w.list(key)
	step := Edit{Key: key, Before: slots(*list, key.Name)}
	old := step.Old()
	if op.Expect != nil && !Equivalent(old, op.Expect.Setting) {
		return unexpected(key, old, op.Expect.Setting)
	}
	switch {
	case op.Set == nil:
		if *list = without(*list, key.Name); a.w.IsSite && old != nil {
			a.w.Removed = append(slices.Clip(a.w.Removed), *old)
		}
	case op.Restore != nil:
		*list = restore(*list, op.Restore)
		step.After = op.Set
	case key.Kind == KindProbe:
		probe, refusal := a.wholeProbe(a.w.Container(key.Container), key, old, op)
		if refusal != nil {
			return refusal
		}
		step.After = &Setting{Name: key.Name, Probe: probe}
		if old == nil {
			*list = append(*list, *step.After)
		}
		overwrite(*list, *step.After)
	case old == nil && key.Kind == KindSecret:
		step.After, *list = op.Set, append(*list, *op.Set)
	case old == nil:
		step.After = op.Set
		a.added[key.Container] = append(a.added[key.Container], *op.Set)
	case key.Kind == KindEnv && Equivalent(old, op.Set):
		step.After = old
	default:
		step.After = op.Set
		overwrite(*list, *op.Set)
	}
	a.steps = append(a.steps, step)
	return nil
}

// resolve gives an operation's key the name of its container, if it has one.
func (w Workload) resolve(key Key) (Key, *Refusal) {
	if key.Kind == KindReplace {
		return key, &Refusal{Code: "invalid_operation", Field: "op", Detail: "text cannot be replaced here"}
	} else if key.Kind == KindSecret && w.Secrets == nil {
		return key, &Refusal{Code: "invalid_operation", Field: "op", Detail: w.Name + " has no secrets of its own"}
	} else if key.Kind == KindSecret || key == Restart {
		return key, nil
	}
	c, refusal := w.choose(key.Container)
	if refusal == nil {
		key.Container = c.Name
	}
	return key, refusal
}

// wholeProbe merges an operation's spec into the existing probe, and checks
// that the result can run.
func (a *application) wholeProbe(c *Container, key Key, old *Setting, op Operation) (*Probe, *Refusal) {
	base := or(a.w.ProbeDefaults, Probe{})
	if old != nil && !op.Replace {
		base = *old.Probe
	}
	probe := base.merged(op.Set.Probe)
	if len(probe.Handlers()) == 0 {
		return nil, &Refusal{Code: "probe_incomplete", Field: "spec",
			Detail: fmt.Sprintf("%s does not exist yet, so the spec needs a handler such as httpGet or tcpSocket", key)}
	}
	if a.w.IsSite && probe.HTTPGet != nil {
		return HealthPath(or(probe.HTTPGet.Path, "/")).Probe, nil
	} else if len(op.Set.Probe.Handlers()) == 0 {
		return probe, nil
	}
	if probe.Exec != nil && len(probe.Exec.Command) == 0 {
		return nil, &Refusal{Code: "probe_incomplete", Field: "spec/exec", Detail: fmt.Sprintf("%s needs a command", key)}
	}
	port := probe.Port()
	if port == nil || *port != (Port{}) {
		return probe, nil
	}
	*port = or(base.Port(), Port{Number: c.Port})
	if *port == (Port{}) {
		return nil, &Refusal{Code: "probe_incomplete", Field: "spec/" + probe.Handlers()[0],
			Detail: fmt.Sprintf(`%s needs a port; add "port" to the handler`, key)}
	}
	shown, _ := port.MarshalJSON()
	a.warnings = append(a.warnings, Warning{Code: "probe_port_assumed",
		Detail: fmt.Sprintf("no port was given for %s, so it uses %s, which the container is known to serve", key, shown)})
	return probe, nil
}

func unexpected(key Key, got, want *Setting) *Refusal {
	detail := "%s has changed from what was expected; read it again"
	if got == nil {
		detail = "%s was expected to exist, and does not"
	} else if want == nil {
		detail = "%s was expected to be absent, and exists"
	}
	return &Refusal{Code: CodeExpectFailed, Field: "expect", Detail: fmt.Sprintf(detail, key)}
}

// overwrite gives every occurrence of s.Name the content of s, keeping its unknown fields.
func overwrite(list []Setting, s Setting) {
	for i := range list {
		if list[i].Name == s.Name {
			s.Unknown = list[i].Unknown
			list[i] = s
		}
	}
}

func without(list []Setting, name string) []Setting {
	return slices.DeleteFunc(list, func(s Setting) bool { return s.Name == name })
}
