package remote

import (
	"errors"
	"fmt"
	"time"
)

// An Error is a platform's failure, classed by what to do about it.
type Error struct {
	Class Class
	// Code is stable, and becomes the code of a problem or of a failed change.
	Code string
	// Detail may quote the platform, and so a value: scrub it before it is kept.
	Detail        string
	RetryAfter    time.Duration
	CorrelationID string
}

func (e *Error) Error() string { return e.Detail }

// A Class says whether a request took effect and whether to try again.
type Class int

const (
	// Uncertain means the request may have taken effect. Read before trying again.
	Uncertain Class = iota
	// Transient means the request took no effect and may work later.
	Transient
	// Rejected means the platform refuses something in this body.
	Rejected
	// Denied means the platform would refuse any body.
	Denied
)

// The codes that callers act on.
const (
	CodeMalformed   = "invalid_target"
	CodeOutOfScope  = "target_out_of_scope"
	CodeNotFound    = "target_not_found"
	CodeForbidden   = "platform_forbidden"
	CodeBusy        = "platform_busy"
	CodeThrottled   = "platform_throttled"
	CodeUnavailable = "platform_unavailable"
	CodeSignIn      = "platform_sign_in_failed"
	CodeLate        = "platform_slow"
	CodeStale       = "platform_stale"
	CodeRejected    = "platform_rejected"
)

// Retryable reports whether trying again can help.
func (e *Error) Retryable() bool { return e.Class == Uncertain || e.Class == Transient }

// AsError returns err as an *Error, or nil. One that is not is taken to be Uncertain.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok || err == nil {
		return e
	}
	return &Error{Class: Uncertain, Code: CodeUnavailable, Detail: err.Error()}
}

// Late returns the error for a write that missed its deadline, and was not sent.
func Late() *Error {
	return &Error{Class: Transient, Code: CodeLate, Detail: "the read behind the write grew too old before it could be sent"}
}

// Stale returns the error for a read that is older than what is known.
func Stale() *Error {
	return &Error{Class: Transient, Code: CodeStale, Detail: "its reads still show the target as it was before a later write"}
}

// Unreadable returns the error for a container that cannot be decoded.
func Unreadable(container, target string) *Error {
	return &Error{Class: Denied, Code: "target_unreadable",
		Detail: fmt.Sprintf("container %q of %s has variables or probes in a form that Amend does not know", container, target)}
}
