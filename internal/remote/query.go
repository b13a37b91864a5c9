package remote

import (
	"strings"

	"github.com/amend/amend/internal/workload"
)

// A Query finds variables or, with Secret or Probe, those. Its fields are patterns, in which * stands for anything.
type Query struct {
	Name string
	// Value is nil for any variable, references too.
	Value *string
	// Secret is over the names of the secrets that are used, and Probe over a probe's name, path and command.
	Secret, Probe string
	// Tags must all fit a tag or a label of the target.
	Tags map[string]string
}

// A Match is a setting, or a use of a secret that gives no one variable.
type Match struct {
	Key     workload.Key
	Setting *workload.Setting
	// UsedBy says in words what uses a secret.
	UsedBy string
}

// Size is about how many bytes it takes to show.
func (m Match) Size() int {
	const overhead = 600
	if m.Setting == nil || m.Setting.Value == nil {
		return overhead
	}
	return overhead + len(*m.Setting.Value)
}

// TagOrLabel returns the value of whichever the target has under a name.
func (s State) TagOrLabel(name string) (string, bool) {
	if value, ok := s.Labels[name]; ok {
		return value, true
	}
	return s.Tag(name)
}

// Search returns a target's matches, and counts the hidden values that it did not look at.
func (q Query) Search(s State, hidden func(*workload.Setting) bool) (found []Match, passedOver int) {
	for name, pattern := range q.Tags {
		if value, ok := s.TagOrLabel(name); !ok || !workload.Fits(pattern, value) {
			return nil, 0
		}
	}
	if q.Secret != "" {
		return q.secrets(s), 0
	} else if q.Probe != "" {
		return q.probes(s.Workload, hidden)
	}
	where := workload.Where{Name: q.Name}
	if q.Value != nil {
		where.Value = &workload.Setting{Value: q.Value}
	}
	keys, passedOver := where.Search(s.Workload, hidden)
	for _, key := range keys {
		found = append(found, Match{Key: key, Setting: s.Workload.Get(key)})
	}
	return found, passedOver
}

func (q Query) secrets(s State) (found []Match) {
	w := s.Workload
	for _, u := range s.Uses {
		if u.Kind != KindSecret || !workload.Fits(q.Secret, u.Name) {
			continue
		}
		key := workload.Key{Container: u.Container, Kind: workload.KindEnv, Name: u.Variable}
		if v := w.Get(key); v != nil && w.NameFits(q.Name, v.Name) {
			found = append(found, Match{Key: key, Setting: v, UsedBy: u.By})
		} else if u.Variable == "" && q.Name == "*" {
			found = append(found, Match{Key: workload.Key{Container: u.Container, Kind: workload.KindSecret, Name: u.Name}, UsedBy: u.By})
		}
	}
	for key, v := range w.Variables {
		if text, _ := v.Literal(); w.IsSite && workload.VaultSecret(text) != "" && w.NameFits(q.Secret, workload.VaultSecret(text)) && w.NameFits(q.Name, v.Name) {
			found = append(found, Match{Key: key, Setting: v})
		}
	}
	return found
}

func (q Query) probes(w workload.Workload, hidden func(*workload.Setting) bool) (found []Match, passedOver int) {
	for _, c := range w.Containers {
		for _, p := range c.Probes {
			text := ""
			if h := p.Probe.HTTPGet; h != nil && h.Path != nil {
				text = *h.Path
			} else if p.Probe.Exec != nil {
				text = strings.Join(p.Probe.Exec.Command, " ")
			}
			if named := workload.Fits(q.Probe, p.Name); !named && hidden(&p) {
				passedOver++
			} else if named || workload.Fits(q.Probe, text) {
				found = append(found, Match{Key: workload.Key{Container: c.Name, Kind: workload.KindProbe, Name: p.Name}, Setting: &p})
			}
		}
	}
	return found, passedOver
}
