package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// The limits of one variable.
const (
	MaxNameBytes  = 1024
	MaxValueBytes = 128 << 10
)

// An Operation sets or removes one variable, probe or secret, or asks for a Restart.
type Operation struct {
	// Key.Container may be empty when the workload has one main container.
	Key Key `json:"key"`
	// Set is the new setting, or nil to remove it. A probe is merged into the
	// existing one unless Replace is true.
	Set     *Setting `json:"set,omitzero"`
	Replace bool     `json:"replace,omitzero"`
	// Old is, for KindReplace, the text that Set's takes the place of. Such an operation must go through Expand.
	Old *Setting `json:"old,omitzero"`
	// Sensitive asks for the setting to be masked whatever it looks like.
	Sensitive bool    `json:"sensitive,omitzero"`
	Expect    *Expect `json:"expect,omitzero"`
	// Undoes marks the operations of Invert, whose Restore puts settings back
	// exactly as and where they were.
	Undoes  bool   `json:"undoes,omitzero"`
	Restore []Slot `json:"restore,omitempty"`
}

// SetsErased reports whether the operation would set a value that is no longer stored.
func (op Operation) SetsErased() bool {
	return op.Set != nil && op.Set.Erased != nil || op.Old != nil && op.Old.Erased != nil || slices.ContainsFunc(op.Restore, func(s Slot) bool { return s.Setting.Erased != nil })
}

// Expect is what must be in effect for an operation to go ahead.
type Expect struct {
	// Setting is nil when the key must be absent.
	Setting *Setting `json:"setting,omitzero"`
}

// Unconditional returns ops without what they expect.
func Unconditional(ops []Operation) []Operation {
	ops = slices.Clone(ops)
	for i := range ops {
		ops[i].Expect = nil
	}
	return ops
}

// A Refusal says why one operation of a change cannot be applied.
type Refusal struct {
	// Operation is the operation's index, and Field a slash-separated path in it.
	Operation int
	Field     string
	Code      string
	Detail    string
}

// CodeExpectFailed is the Refusal code for an Expect that does not hold.
const CodeExpectFailed = "expect_failed"

func (r *Refusal) Error() string { return r.Detail }

// A Warning is something the caller should know about a change that goes ahead.
type Warning struct {
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

// Validate returns what is wrong with ops whatever they are applied to.
func Validate(ops []Operation) []Refusal {
	var refusals []Refusal
	seen := map[Key]int{}
	for i, op := range ops {
		refuse := func(field, detail string) {
			refusals = append(refusals, Refusal{Operation: i, Field: field, Code: "invalid_operation", Detail: detail})
		}
		if first, ok := seen[op.Key]; ok && op.Key.Kind != KindReplace {
			refusals = append(refusals, *repeated(op.Key, first, i))
		}
		seen[op.Key] = i
		if op.Key.Kind == KindEnv || op.Key.Kind == KindReplace {
			validateVariable(op, refuse)
		} else if op.Key.Kind == KindSecret {
			validateSecret(op, refuse)
		} else if op.Set != nil {
			validateProbe(op, refuse)
		}
	}
	return refusals
}

func repeated(key Key, first, again int) *Refusal {
	field, thing := cmp.Or(map[Kind]string{KindProbe: "probe", KindRestart: "op"}[key.Kind], "name"), string(key.Kind)
	if key.Kind == KindEnv {
		thing = "variable"
	}
	return &Refusal{Operation: again, Field: field, Code: "invalid_operation",
		Detail: fmt.Sprintf("operation %d names the same %s; keep one of the two", first, thing)}
}

func validateName(name, thing string, refuse func(field, detail string)) {
	// The name is not quoted: "NAME=secret" in this field is a common slip.
	switch {
	case name == "":
		refuse("name", "a "+thing+" needs a name")
	case len(name) > MaxNameBytes:
		refuse("name", fmt.Sprintf("a name is at most %d bytes", MaxNameBytes))
	case strings.Contains(name, "="):
		refuse("name", `a name cannot contain "="; put what follows it in "value"`)
	case strings.ContainsFunc(name, unicode.IsControl):
		refuse("name", "a name cannot contain a line break or another control character")
	}
}

func validateVariable(op Operation, refuse func(field, detail string)) {
	if validateName(op.Key.Name, "variable", refuse); op.Set == nil {
		return
	}
	if s := op.Set.ValueFrom; s != nil && s.SecretKeyRef == nil && s.ConfigMapKeyRef == nil && s.FieldRef == nil && s.ResourceFieldRef == nil {
		refuse("valueFrom", "give one of secretKeyRef, configMapKeyRef, fieldRef and resourceFieldRef")
	}
	if text, _ := op.Set.Literal(); len(text) > MaxValueBytes {
		refuse("value", fmt.Sprintf("the value is %d bytes and the limit is %d; mount it as a file instead", len(text), MaxValueBytes))
	}
}

func validateProbe(op Operation, refuse func(field, detail string)) {
	spec := op.Set.Probe
	handlers := spec.Handlers()
	switch {
	case len(handlers) > 1:
		refuse("spec", fmt.Sprintf("a probe has one handler, and this has %s; keep one", List(handlers)))
	case len(handlers) == 0 && op.Replace:
		refuse("spec", `"replace" starts from nothing, so the spec needs a handler such as httpGet or tcpSocket`)
	case Identical([]Setting{{Probe: spec}}, []Setting{{Probe: &Probe{}}}):
		refuse("spec", "the spec is empty; name a handler or a timing")
	}
	if op.Key.Name != Readiness && or(spec.SuccessThreshold, 1) != 1 {
		refuse("spec/successThreshold", fmt.Sprintf("successThreshold must be 1 for a %s probe", op.Key.Name))
	}
}
