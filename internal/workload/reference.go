package workload

import "strings"

// references returns the names that a variable uses as $(NAME). As on the
// platforms, $$ is an escaped dollar sign.
func references(s Setting) []string {
	text, _ := s.Literal()
	var names []string
	for {
		_, rest, found := strings.Cut(text, "$")
		if !found || rest == "" {
			return names
		}
		text = rest[1:]
		if rest[0] != '(' {
			continue
		}
		name, after, closed := strings.Cut(text, ")")
		if !closed {
			return names
		}
		names, text = append(names, name), after
	}
}

// insertBeforeUse adds variables to env, each ahead of the first variable that
// refers to it and otherwise last.
func insertBeforeUse(env, added []Setting) []Setting {
	pending := make(map[string]Setting, len(added))
	for _, s := range added {
		pending[s.Name] = s
	}
	out := make([]Setting, 0, len(env)+len(added))
	var emit func(Setting)
	emitPending := func(name string) {
		if s, ok := pending[name]; ok {
			delete(pending, name)
			emit(s)
		}
	}
	emit = func(s Setting) {
		for _, name := range references(s) {
			emitPending(name)
		}
		out = append(out, s)
	}
	for _, s := range env {
		emit(s)
	}
	for _, s := range added {
		emitPending(s.Name)
	}
	return out
}
