// Package workload is the pure core: the variables and probes of a workload's
// containers, the operations that edit them, and the inverse of an edit.
//
// It does no I/O and never modifies its arguments. Its JSON tags are the form
// in which changes are stored, so they may be added to but not renamed. No
// error or warning quotes a value, since any value may be a secret.
package workload

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Workload is the part of a running service that Amend may edit.
type Workload struct {
	Name       string      `json:"name"`
	Containers []Container `json:"containers"`
	// Secrets is nil if the workload cannot have any, or they were not recorded.
	Secrets []Setting `json:"secrets,omitzero"`
	// Restarted is the mark that the last restart left, if it is still there. Writing another restarts the workload.
	Restarted time.Time `json:"-"`
	// IsSite is true where names ignore letter case and have no order, nothing expands $(NAME), and the one probe is a path.
	IsSite bool `json:"-"`
	// Unordered is true where variables have no order, and so nothing expands $(NAME). They are then kept sorted.
	Unordered bool `json:"-"`
	// ProbeDefaults, if set, has the timings that a new probe starts from.
	ProbeDefaults *Probe `json:"-"`
	// Removed are the variables that Apply has taken from a site. One that is set again keeps its spelling, and so its key.
	Removed []Setting `json:"-"`
}

// A Container holds its variables and probes in the platform's order. One with no name holds the keys of an object such as a ConfigMap.
type Container struct {
	Name   string    `json:"name"`
	Init   bool      `json:"init,omitzero"`
	Env    []Setting `json:"env,omitempty"`
	Probes []Setting `json:"probes,omitempty"`
	// Port is the one port that the container is known to serve, or 0.
	Port int32 `json:"-"`
}

// Kind is what a key names.
type Kind string

// The kinds of setting.
const (
	KindEnv     Kind = "env"
	KindProbe   Kind = "probe"
	KindSecret  Kind = "secret"
	KindRestart Kind = "restart"
	// KindReplace is that of an operation on the text inside variables. Its name is a pattern of theirs.
	KindReplace Kind = "replace"
)

// A Key names one variable or probe of one container, or one secret.
type Key struct {
	Container string `json:"container"`
	Kind      Kind   `json:"kind"`
	Name      string `json:"name"`
}

// Compare orders keys by container, kind and name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Container, other.Container), cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.Name, other.Name))
}

// Path returns the key as one word, as it is stored in lists.
func (k Key) Path() string { return k.Container + "/" + string(k.Kind) + "/" + k.Name }

func (k Key) String() string {
	switch {
	case k == Restart:
		return "the restart"
	case k.Kind == KindReplace:
		return fmt.Sprintf("the text in variables %q", k.Name)
	case k.Kind == KindSecret:
		return fmt.Sprintf("secret %q", k.Name)
	case k.Kind == KindProbe:
		return fmt.Sprintf("the %s probe of container %q", k.Name, k.Container)
	case k.Container == "":
		return fmt.Sprintf("key %q", k.Name)
	}
	return fmt.Sprintf("variable %q of container %q", k.Name, k.Container)
}

// A Setting is a variable, unless Probe or Secret is set.
type Setting struct {
	Name string `json:"name"`
	// Value is nil where the platform omits it, which means the empty string.
	Value *string `json:"value,omitzero"`
	// SecretRef wins over Value: ARM echoes an empty value beside a reference.
	SecretRef string  `json:"secretRef,omitzero"`
	ValueFrom *Source `json:"valueFrom,omitzero"`
	Probe     *Probe  `json:"probe,omitzero"`
	Secret    *Secret `json:"secret,omitzero"`
	// Unknown holds the fields of a variable that Amend does not know.
	Unknown jsontext.Value `json:"unknown,omitzero"`
	// Erased is set for a setting in the history whose content is no longer stored.
	Erased *Erased `json:"erased,omitzero"`
}

// Erased is what remains of a setting's content.
type Erased struct {
	Ref         string `json:"ref"`
	Fingerprint string `json:"fingerprint"`
}

// Kind reports whether s is a variable, a probe or a secret.
func (s Setting) Kind() Kind {
	if s.Probe != nil {
		return KindProbe
	} else if s.Secret != nil {
		return KindSecret
	}
	return KindEnv
}

// Literal returns the text of a variable, and false for a reference or another kind of setting.
func (s Setting) Literal() (string, bool) {
	if s.Kind() != KindEnv || s.SecretRef != "" || s.ValueFrom != nil {
		return "", false
	}
	return or(s.Value, ""), true
}

// Canonical returns bytes that two settings share exactly when they behave
// alike. It sees through what a platform may rewrite: omitted defaults, an
// empty value beside a reference, and unknown fields.
func (s Setting) Canonical() []byte {
	plain := Setting{Name: s.Name, SecretRef: s.SecretRef, Erased: s.Erased}
	if text, ok := s.Literal(); ok {
		plain.Value = &text
	}
	if s.Probe != nil {
		plain.Probe = s.Probe.effective()
	}
	if s.ValueFrom != nil {
		plain.ValueFrom = s.ValueFrom.effective()
	}
	if s.Secret != nil {
		plain.Secret = s.Secret.effective()
	}
	return canonicalJSON(plain)
}

// JSON returns s as it is spelled, with nothing lost.
func (s Setting) JSON() []byte { return canonicalJSON(s) }

// Equivalent reports whether two settings behave alike. Nil means absent.
func Equivalent(a, b *Setting) bool {
	if a == nil || b == nil {
		return a == b
	} else if a.Secret.Unread() || b.Secret.Unread() {
		return a.Name == b.Name && a.Kind() == b.Kind()
	}
	textA, literalA := a.Literal()
	if textB, literalB := b.Literal(); literalA && literalB && a.Erased == nil && b.Erased == nil { // the usual case needs no JSON
		return a.Name == b.Name && textA == textB
	}
	return bytes.Equal(a.Canonical(), b.Canonical())
}

// Identical reports whether two lists hold the same settings, spelled the same
// way and in the same order.
func Identical(a, b []Setting) bool {
	return len(a) == len(b) && (len(a) == 0 || bytes.Equal(canonicalJSON(a), canonicalJSON(b)))
}

// Identical reports whether writing other in place of w would change nothing.
func (w Workload) Identical(other Workload) bool {
	return w.SameTemplate(other) && Identical(w.Secrets, other.Secrets)
}

// SameTemplate reports whether it would start no new revision.
func (w Workload) SameTemplate(other Workload) bool {
	return w.Restarted.Equal(other.Restarted) && slices.EqualFunc(w.Containers, other.Containers, func(a, b Container) bool {
		return a.Name == b.Name && Identical(a.Env, b.Env) && Identical(a.Probes, b.Probes)
	})
}

// Get returns the setting in effect under key, or nil. Where a name is listed
// twice, the last one is in effect.
func (w Workload) Get(key Key) *Setting {
	return last(*w.list(key), w.Spelled(key).Name).named(key.Name)
}

// list returns the one that a key belongs in, or an empty one if there is none.
func (w *Workload) list(key Key) *[]Setting {
	switch c := w.Container(key.Container); {
	case key.Kind == KindSecret:
		return &w.Secrets
	case c == nil:
		return new([]Setting)
	case key.Kind == KindProbe:
		return &c.Probes
	default:
		return &c.Env
	}
}

// Container returns the container or init container of that name, or nil.
func (w Workload) Container(name string) *Container {
	i := slices.IndexFunc(w.Containers, func(c Container) bool { return c.Name == name })
	if i < 0 {
		return nil
	}
	return &w.Containers[i]
}

// choose finds the container that an operation means.
func (w Workload) choose(name string) (*Container, *Refusal) {
	var names, main []string
	for _, c := range w.Containers {
		names = append(names, c.Name)
		if !c.Init {
			main = append(main, c.Name)
		}
	}
	if name == "" && len(main) != 1 {
		return nil, &Refusal{Code: "container_required", Field: "container",
			Detail: fmt.Sprintf(`%s has the containers %s; name one in "container"`, w.Name, List(names))}
	}
	if name == "" {
		name = main[0]
	}
	c := w.Container(name)
	if c == nil {
		return nil, &Refusal{Code: "container_not_found", Field: "container",
			Detail: fmt.Sprintf("container %q is not in %s; it has %s", name, w.Name, List(names))}
	}
	return c, nil
}

func (w Workload) clone() Workload {
	w.Containers, w.Secrets = slices.Clone(w.Containers), slices.Clone(w.Secrets)
	for i := range w.Containers {
		c := &w.Containers[i]
		c.Env, c.Probes = slices.Clone(c.Env), slices.Clone(c.Probes)
	}
	return w
}

func last(list []Setting, name string) *Setting {
	i := lastIndex(list, name)
	if i < 0 {
		return nil
	}
	return new(list[i])
}

func lastIndex(list []Setting, name string) int {
	for i, s := range slices.Backward(list) {
		if s.Name == name {
			return i
		}
	}
	return -1
}

// List quotes names for a sentence: `"a", "b" and "c"`, or `none`.
func List(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	switch n := len(quoted); n {
	case 0:
		return "none"
	case 1:
		return quoted[0]
	default:
		return strings.Join(quoted[:n-1], ", ") + " and " + quoted[n-1]
	}
}

func canonicalJSON[T Setting | []Setting](v T) []byte {
	out, err := json.Marshal(v, jsontext.AllowInvalidUTF8(true), jsontext.ReorderRawObjects(true))
	if err != nil {
		panic("workload: a setting holds malformed JSON") // raw fields only come from a decoder
	}
	return out
}

func or[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
