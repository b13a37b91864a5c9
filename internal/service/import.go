package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/files/envfile"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// MaxOperations is the most that one change can have.
const MaxOperations = 500

// An Import asks for the variables of a .env file to be set.
type Import struct {
	// Request has no operations; the file gives them.
	Request
	File      []byte
	Container string
	// Prune also removes the container's other variables, of those that the caller can see.
	Prune bool
}

// Import commits a change made from a .env file. Its errors give the file's lines.
func (s *Service) Import(ctx context.Context, by *access.Caller, in Import) (store.Change, error) {
	invalid := func(detail string) error { return &Error{Kind: Invalid, Code: "invalid_env_file", Detail: detail} }
	if _, err := s.visible(ctx, by, in.Target); err != nil {
		return store.Change{}, err
	}
	entries, err := envfile.Parse(in.File)
	if err != nil {
		return store.Change{}, invalid(err.Error())
	} else if len(entries) == 0 {
		return store.Change{}, invalid("the file sets no variable")
	}
	for _, e := range entries {
		in.Operations = append(in.Operations, workload.Operation{Key: workload.Key{Container: in.Container, Kind: workload.KindEnv, Name: e.Name},
			Set: &workload.Setting{Name: e.Name, Value: &e.Value}})
	}
	if in.Prune {
		in.source = append([]byte(in.Container+"\n"), in.File...)
		if err := s.prune(ctx, by, &in.Request); err != nil {
			return store.Change{}, err
		}
	}
	if len(in.Operations) > MaxOperations {
		return store.Change{}, invalid(fmt.Sprintf("the file makes %d operations and the limit is %d; split it", len(in.Operations), MaxOperations))
	}
	c, err := s.Submit(ctx, by, in.Request)
	if e, ok := errors.AsType[*Error](err); ok && len(e.Fields) > 0 {
		for i, entry := range entries {
			if strings.HasPrefix(e.Fields[0].Pointer, fmt.Sprintf("/operations/%d/", i)) {
				return c, invalid(fmt.Sprintf("line %d: %s", entry.Line, e.Fields[0].Detail))
			}
		}
	}
	return c, err
}

func (s *Service) prune(ctx context.Context, by *access.Caller, req *Request) error {
	reading, err := s.Read(ctx, by, req.Target)
	if err != nil {
		return err
	}
	result, refusal := workload.Apply(reading.State.Workload, req.Operations)
	if refusal != nil {
		return refused(*refusal)
	}
	for _, v := range result.Workload.Container(result.Steps[0].Key.Container).Env {
		if !slices.ContainsFunc(req.Operations, func(op workload.Operation) bool { return op.Key.Name == v.Name }) {
			req.Operations = append(req.Operations, workload.Operation{Key: workload.Key{Container: req.Operations[0].Key.Container, Kind: workload.KindEnv, Name: v.Name}})
		}
	}
	return nil
}
