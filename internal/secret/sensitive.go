// Package secret decides which values must not be shown, and removes them from text.
package secret

import (
	"slices"
	"strings"

	"github.com/amend/amend/internal/workload"
)

// SensitiveNames lists the settings of one target that a caller has ever sent as
// sensitive. They stay masked, in every container and in past changes too.
type SensitiveNames []string

// Mark returns the entry of SensitiveNames for a setting.
func Mark(kind workload.Kind, name string) string { return string(kind) + "/" + name }

// With returns m plus the marks that ops ask for.
func (m SensitiveNames) With(ops []workload.Operation) SensitiveNames {
	m = slices.Clone(m)
	for _, op := range ops {
		if mark := Mark(op.Key.Kind, op.Key.Name); op.Sensitive && !slices.Contains(m, mark) {
			m = append(m, mark)
		}
	}
	return m
}

// Hides reports whether s, or a part of it, must be masked. Nil is never hidden.
func (m SensitiveNames) Hides(s *workload.Setting) bool { return len(m.Texts(s)) > 0 }

// Marks reports whether m has the setting's name, in any letter case, since on a site those are one name.
func (m SensitiveNames) Marks(s *workload.Setting) bool {
	return len(m) > 0 && slices.ContainsFunc(m, func(known string) bool {
		kind, name, _ := strings.Cut(known, "/")
		return kind == string(s.Kind()) && strings.EqualFold(name, s.Name)
	})
}

// Texts returns the parts of s that must be masked. A reference has none.
func (m SensitiveNames) Texts(s *workload.Setting) []string {
	if s == nil {
		return nil
	}
	marked := m.Marks(s)
	if s.Probe != nil {
		return probeTexts(s.Probe, marked)
	} else if s.Secret != nil && s.Secret.Value != nil {
		return []string{string(s.Secret.Value)}
	}
	if text, ok := s.Literal(); ok && (marked || looksSecret(s.Name, text)) {
		return []string{text}
	}
	return nil
}

// Among returns the texts to scrub from what a platform says about a workload
// and about operations on it.
func (m SensitiveNames) Among(w workload.Workload, ops []workload.Operation, edits []workload.Edit) (texts []string) {
	for _, c := range w.Containers {
		for _, s := range slices.Concat(c.Env, c.Probes) {
			texts = append(texts, m.Texts(&s)...)
		}
	}
	for _, op := range ops {
		texts = append(append(texts, m.Texts(op.Set)...), m.Texts(op.Old)...)
	}
	for _, edit := range edits {
		texts = append(texts, m.Texts(edit.Old())...)
	}
	return texts
}

func probeTexts(p *workload.Probe, marked bool) []string {
	var texts []string
	if p.Exec != nil {
		if command := strings.Join(p.Exec.Command, " "); marked || looksSecret(probeCommand, command) {
			texts = append(texts, command)
			texts = append(texts, p.Exec.Command[min(1, len(p.Exec.Command)):]...)
		}
	}
	if h := p.HTTPGet; h != nil {
		if h.Path != nil && (marked || looksSecret("", *h.Path)) {
			texts = append(texts, *h.Path)
		}
		for _, header := range h.HTTPHeaders {
			if marked || looksSecret(header.Name, header.Value) {
				texts = append(texts, header.Value)
			}
		}
	}
	return texts
}

// Redact returns a copy of a hidden probe with Redacted for each secret part.
func (m SensitiveNames) Redact(s *workload.Setting) *workload.Probe {
	texts, p := m.Texts(s), *s.Probe
	if p.Exec != nil {
		p.Exec = &workload.Exec{Command: []string{Redacted}}
	}
	if p.HTTPGet != nil {
		h := *p.HTTPGet
		if h.Path != nil && slices.Contains(texts, *h.Path) {
			h.Path = new(Redacted)
		}
		h.HTTPHeaders = slices.Clone(h.HTTPHeaders)
		for i, header := range h.HTTPHeaders {
			if slices.Contains(texts, header.Value) {
				h.HTTPHeaders[i].Value = Redacted
			}
		}
		p.HTTPGet = &h
	}
	return &p
}
