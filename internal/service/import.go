package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/files/envfile"
	"github.com/amend/amend/internal/workload"
)

// MaxOperations is the most that one change can have.
const MaxOperations = 500

// An Import asks for the variables of a file to be set.
type Import struct {
	// Request has no operations; the file gives them.
	Request
	File      []byte
	Container string
	// Prune also removes the container's other variables, of those that the caller can see.
	Prune bool
}

// Import commits a change made from a file. Its errors give the file's lines.
func (s *Service) Import(ctx context.Context, by *access.Caller, in Import) (change.Change, error) {
	invalid := func(detail string) error { return &Error{Kind: Invalid, Code: "invalid_env_file", Detail: detail} }
	if _, err := s.Target(ctx, by, in.Target); err != nil {
		return change.Change{}, err
	}
	file, err := envfile.Parse(in.File)
	if err != nil {
		return change.Change{}, invalid(err.Error())
	}
	if in.Operations, in.Notices = file.Operations(in.Container), file.Warnings; in.Prune {
		in.source = append([]byte(in.Container+"\n"), in.File...)
		if err := s.prune(ctx, by, &in, file); err != nil {
			return change.Change{}, err
		}
	}
	if len(in.Operations) > MaxOperations {
		return change.Change{}, invalid(fmt.Sprintf("the file makes %d operations and the limit is %d; split it", len(in.Operations), MaxOperations))
	}
	c, err := s.Submit(ctx, by, in.Request)
	if e, ok := errors.AsType[*Error](err); ok && len(e.Fields) > 0 {
		if line := file.LineOf(e.Fields[0].Pointer); line > 0 {
			return c, invalid(fmt.Sprintf("line %d: %s", line, e.Fields[0].Detail))
		}
	}
	return c, err
}

func (s *Service) prune(ctx context.Context, by *access.Caller, in *Import, file envfile.File) error {
	reading, err := s.Read(ctx, by, in.Target)
	if err != nil {
		return err
	}
	result, refusal := workload.Apply(reading.State.Workload, s.Describe(reading.Target).Adapt(reading.Target.Kind, in.Operations))
	if refusal != nil {
		return refused(*refusal)
	}
	present := result.Workload.Secrets
	if c := result.Workload.Container(result.Steps[0].Key.Container); c != nil { // a Kubernetes Secret has none
		present = c.Env
	}
	for _, name := range envfile.Lacks(file, present, func(v workload.Setting) string { return v.Name }, result.Workload.IsSite) {
		in.Operations = append(in.Operations, workload.Operation{Key: workload.Key{Container: in.Container, Kind: workload.KindEnv, Name: name}})
	}
	return nil
}
