package workload

import (
	"fmt"
	"slices"
	"strings"
)

// A Secret is the content of one of a workload's secrets: a value, a reference to a vault or, if it has not been read, neither.
type Secret struct {
	Value       []byte `json:"value,omitzero"`
	KeyVaultURL string `json:"keyVaultUrl,omitzero"`
	Identity    string `json:"identity,omitzero"`
}

// Unread reports whether only the secret's name is known. Such a one is taken to be equivalent to any other of that name.
func (s *Secret) Unread() bool { return s != nil && s.Value == nil && s.KeyVaultURL == "" }

func (s Secret) effective() *Secret {
	s.KeyVaultURL, s.Identity = strings.ToLower(s.KeyVaultURL), strings.ToLower(s.Identity)
	return &s
}

// UnreadSecret returns a secret of which only the name is known.
func UnreadSecret(name string) Setting { return Setting{Name: name, Secret: &Secret{}} }

// WithUnreadSecrets returns w with only the names of its secrets.
func (w Workload) WithUnreadSecrets() Workload {
	w.Secrets = slices.Clone(w.Secrets)
	for i, s := range w.Secrets {
		w.Secrets[i] = UnreadSecret(s.Name)
	}
	return w
}

// Restart is the key of the operation that restarts a workload. Its edit always holds, and has no inverse.
var Restart = Key{Kind: KindRestart}

// Involves reports whether any of ops is of a kind.
func Involves(ops []Operation, kind Kind) bool {
	return slices.ContainsFunc(ops, func(op Operation) bool { return op.Key.Kind == kind })
}

// OnlyRestarts reports whether there are edits, and none could be undone.
func OnlyRestarts(edits []Edit) bool {
	return len(edits) > 0 && !slices.ContainsFunc(edits, func(e Edit) bool { return e.Key != Restart })
}

// AsSecrets returns ops with each that sets text or removes a variable made one on a secret of that name.
func AsSecrets(ops []Operation) []Operation {
	ops = slices.Clone(ops)
	for i, op := range ops {
		text, literal := or(op.Set, Setting{}).Literal()
		if op.Key.Kind != KindEnv || !literal {
			continue
		}
		if ops[i].Key.Kind = KindSecret; op.Set != nil {
			ops[i].Set = &Setting{Name: op.Key.Name, Secret: &Secret{Value: []byte(text)}}
		}
	}
	return ops
}

func validateSecret(op Operation, refuse func(field, detail string)) {
	validateName(op.Key.Name, "secret", refuse)
	if op.Key.Container != "" {
		refuse("container", "a secret belongs to no container")
	}
	if op.Expect != nil && op.Expect.Setting != nil {
		refuse("expect", `Amend compares no secret for a caller, so all that can be expected is "absent": true`)
	}
	if op.Set != nil && len(op.Set.Secret.Value) > MaxValueBytes {
		refuse("value", fmt.Sprintf("the value is %d bytes and the limit is %d", len(op.Set.Secret.Value), MaxValueBytes))
	}
}
