package cli

import (
	"slices"
	"strings"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/workload"
)

type listFlags struct {
	Target    string `arg:"" predictor:"target"`
	Container string `short:"c" help:"Only this container."`
	At        moment `help:"As it was at this time, date, or how long ago."`
}

func (s *session) read(f listFlags) (*client.LiveTarget, error) {
	live, err := client.Decode[client.LiveTarget](s.amend.GetTarget(s.ctx, f.Target, &client.GetTargetParams{At: f.At.at}))
	if err != nil || f.Container == "" {
		return live, err
	}
	var names []string
	for _, c := range live.Containers {
		if names = append(names, c.Name); c.Name == f.Container {
			live.Containers = []client.Container{c}
			return live, nil
		}
	}
	return nil, inputErrorf("container %q is not in %s; it has %q", f.Container, live.Name, names)
}

type envList struct{ listFlags }

func (e *envList) Run(s *session) error {
	live, err := s.read(e.listFlags)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, c := range live.Containers {
		for _, v := range c.Env {
			value := describe(&client.Value{Value: v.Value, SecretRef: v.SecretRef, ValueFrom: v.ValueFrom, Masked: v.Masked, Erased: v.Erased})
			if v.Sticky {
				value += " (sticky)"
			}
			rows = append(rows, []string{c.Name, v.Name, value})
		}
	}
	if len(live.Containers) == 0 { // it is a Kubernetes Secret
		for _, key := range live.Secrets {
			rows = append(rows, []string{"", key.Name, describe(&client.Value{Masked: true})})
		}
	}
	s.table(live, "CONTAINER NAME VALUE", rows)
	return nil
}

type envSet struct {
	Target    string   `arg:"" predictor:"target"`
	Pairs     []string `arg:"" predictor:"variable" optional:"" name:"NAME=VALUE" sep:"none" help:"Each is split at its first =."`
	SecretRef []string `placeholder:"NAME=SECRET" sep:"none" help:"Refer to a secret. On Kubernetes, NAME=SECRET/KEY. On ECS, NAME=ARN."`
	Stdin     string   `placeholder:"NAME" help:"Read this variable's value from standard input, and mask it."`
	Sensitive bool     `help:"Mask the values."`
	editFlags
}

func setOperations(pairs, secretRefs []string, fromStdin string, sensitive bool) (ops []client.Operation, _ error) {
	for i, pair := range slices.Concat(pairs, secretRefs) {
		name, value, found := strings.Cut(pair, "=")
		op := client.Operation{Op: client.OpEnvSet, Name: name, Sensitive: sensitive}
		switch secret, key, keyed := workload.CutKeyRef(value); {
		case !found: // it is not quoted, since it may be the second half of a secret
			return nil, inputErrorf("variable %d is not NAME=VALUE; quote a value that has spaces", i+1)
		case i < len(pairs):
			op.Value = &value
		case keyed:
			op.ValueFrom = &client.ValueFrom{SecretKeyRef: &client.KeyRef{Name: secret, Key: key}}
		default:
			op.SecretRef = value
		}
		ops = append(ops, op)
	}
	if fromStdin == "" {
		return ops, nil
	}
	value, err := readValue()
	return append(ops, client.Operation{Op: client.OpEnvSet, Name: fromStdin, Value: &value, Sensitive: true}), err
}

func (e *envSet) Run(s *session) error {
	ops, err := setOperations(e.Pairs, e.SecretRef, e.Stdin, e.Sensitive)
	if err != nil {
		return err
	}
	if len(ops) == 0 {
		return inputErrorf("give at least one NAME=VALUE")
	}
	return s.edit(e.editFlags, e.Target, ops...)
}

type envUnset struct {
	Target string   `arg:"" predictor:"target"`
	Names  []string `arg:"" predictor:"variable" sep:"none"`
	editFlags
}

func (e *envUnset) Run(s *session) error {
	var ops []client.Operation
	for _, name := range e.Names {
		ops = append(ops, client.Operation{Op: client.OpEnvRemove, Name: name})
	}
	return s.edit(e.editFlags, e.Target, ops...)
}

type envReplace struct {
	Target string `arg:"" predictor:"target"`
	Old    string `arg:"" help:"The text to replace."`
	New    string `arg:""`
	In     string `placeholder:"PATTERN" default:"*" help:"Only in the variables whose names fit."`
	editFlags
}

func (e *envReplace) Run(s *session) error {
	return s.edit(e.editFlags, e.Target, client.Operation{Op: client.OpEnvReplace, Name: e.In, Old: e.Old, New: &e.New})
}
