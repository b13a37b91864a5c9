package remote

import (
	"cmp"

	"github.com/amend/amend/internal/workload"
)

// The kinds of thing that a workload can use.
const (
	KindSecret    = "secret"
	KindConfigMap = "configmap"
)

// A Use is one place where a workload reads a secret or a ConfigMap.
type Use struct {
	Kind, Name string
	// Ref is its reference, if it is a target of its own. Key is then the one that is read, or empty for all.
	Ref, Key string
	// By says in words what reads it.
	By string
	// Container is set if it gives that container variables: one named Variable, or else one for each key, after Prefix.
	Container, Variable, Prefix string
	// Optional is true if the workload starts without it.
	Optional bool
}

// A Reader is a workload that uses a shared target, with how it does.
type Reader struct {
	Target Target
	Uses   []Use
}

// Undergoes returns what operations on the shared target come to for the reader: a restart, and
// an edit of each variable that gets one of their keys. It is nil if the reader reads none of them.
func (r Reader) Undergoes(ops []workload.Operation) (own []workload.Operation) {
	for _, op := range ops {
		for _, u := range r.Uses {
			if u.Key != "" && u.Key != op.Key.Name {
				continue
			} else if own == nil {
				own = []workload.Operation{{Key: workload.Restart}}
			}
			if u.Container != "" {
				own = append(own, workload.Operation{Key: workload.Key{Container: u.Container, Kind: workload.KindEnv, Name: cmp.Or(u.Variable, u.Prefix+op.Key.Name)}})
			}
		}
	}
	return own
}

// A Need is what a read must be completed with, at the cost of more calls and more rights.
type Need struct {
	// Keys are what is to be edited.
	Keys []workload.Key
	// Values asks for the values of the secrets among them, and Users for all that uses them.
	Values, Users bool
}

// NeedFor returns what it takes to work out operations on a target, and false if a plain read will do.
func NeedFor(s State, ops []workload.Operation) (Need, bool) {
	need := Need{Values: workload.Involves(ops, workload.KindSecret), Users: true}
	for _, op := range ops {
		need.Keys = append(need.Keys, op.Key)
	}
	return need, need.Values || s.Shared || workload.Involves(ops, workload.KindRestart)
}
