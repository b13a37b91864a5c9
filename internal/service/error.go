package service

import (
	"fmt"
	"time"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

// An Error says why a request was refused, in words that are safe to show its caller.
type Error struct {
	Kind   Kind
	Code   string
	Detail string
	Fields []FieldError
	// RetryAfter is set for Overloaded and Unavailable.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Detail }

// A FieldError points at one part of a request, as a JSON pointer into its body.
type FieldError struct{ Pointer, Detail string }

// A Kind is the sort of thing that is wrong.
type Kind int

// The kinds of Error.
const (
	Invalid Kind = iota
	Forbidden
	NotFound
	Conflict
	Stale
	Overloaded
	// Upstream means that the platform refused a read, and Unavailable that it did not answer one.
	Upstream
	Unavailable
)

// InvalidFields returns an Invalid error that leads with the first field.
func InvalidFields(code string, fields ...FieldError) *Error {
	detail := fields[0].Detail
	if fields[0].Pointer != "" {
		detail = fields[0].Pointer + ": " + detail
	}
	if len(fields) > 1 {
		detail += fmt.Sprintf(" (and %d more)", len(fields)-1)
	}
	return &Error{Kind: Invalid, Code: code, Detail: detail, Fields: fields}
}

func refused(refusals ...workload.Refusal) *Error {
	fields := make([]FieldError, len(refusals))
	for i, r := range refusals {
		fields[i] = FieldError{Pointer: fmt.Sprintf("/operations/%d/%s", r.Operation, r.Field), Detail: r.Detail}
	}
	e := InvalidFields(refusals[0].Code, fields...)
	if e.Code == workload.CodeExpectFailed {
		e.Kind = Conflict
	}
	return e
}

// fromPlatform describes a failure to resolve, read or rehearse a target.
func fromPlatform(err error, secrets []string) *Error {
	cause := remote.AsError(err)
	e := &Error{Kind: Upstream, Code: cause.Code, Detail: secret.Scrub(cause.Detail, secrets)}
	switch {
	case cause.Code == remote.CodeNotFound:
		e.Kind = NotFound
	case cause.Code == remote.CodeMalformed || cause.Code == remote.CodeOutOfScope:
		e.Kind = Invalid
	case cause.Retryable():
		e.Kind, e.RetryAfter = Unavailable, max(cause.RetryAfter, 2*time.Second)
	}
	return e
}
