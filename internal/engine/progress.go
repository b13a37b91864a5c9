package engine

import "time"

// progress is what one visit to a target leaves for the next. It is stored
// under its JSON names, and its times are on the database's clock.
type progress struct {
	// Batch is the open batch. Its changes are those that are applying or verifying.
	Batch *batch `json:"batch,omitzero"`
	// BlockedSince is when the platform first stood in the way of the next write.
	BlockedSince time.Time `json:"blockedSince,omitzero"`
	// Splits are ascending sequence numbers that no batch reaches across. They
	// halve a failed batch until the change at fault is alone.
	Splits []int64 `json:"splits,omitempty"`
}

type phase string

const (
	sending   phase = "sending"
	awaiting  phase = "awaiting"
	verifying phase = "verifying"
)

type batch struct {
	Phase phase     `json:"phase"`
	Since time.Time `json:"since"`
	// Version is the target's before the write.
	Version string `json:"version,omitzero"`
	// Wrote is false when there was nothing to write.
	Wrote bool `json:"wrote,omitzero"`
	// Operation is where to poll, and PollFailures how often in a row that went wrong.
	Operation    string `json:"operation,omitzero"`
	PollFailures int    `json:"pollFailures,omitzero"`
	// Confirmed is true when the platform said that the operation succeeded.
	Confirmed bool `json:"confirmed,omitzero"`
}

func (b *batch) enter(p phase, now time.Time) { b.Phase, b.Since = p, now }
