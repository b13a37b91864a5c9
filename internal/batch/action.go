package batch

import (
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A Decision is what to do next. All but Next are set only with a Write or a Wait, and are committed before it.
type Decision struct {
	Next  Action
	State State
	// Changes are those that have moved.
	Changes []*change.Change
	Events  []change.Event
	// Closed is true when the changes at hand have all ended or gone back to the queue.
	Closed bool
	// TooEarly is how long after its write a read found the target not ready, and InTime is true if one found it healthy.
	TooEarly time.Duration
	InTime   bool
}

// An Action is one of the types below. Each but Wait is answered by one of the Facts.
type Action interface{ action() }

type (
	// Load asks for the changes.
	Load struct{}
	// Reserve sets a write aside in the request budget, so that the read before it is not made in vain.
	Reserve struct{}
	// Read asks for the target. Unless ListedSince is zero, its entry in a list that began since then will do,
	// and with CanWait no list need be hurried for it.
	Read struct {
		ListedSince time.Time
		CanWait     bool
	}
	// Open asks for the latest read to be completed.
	Open struct{ remote.Need }
	// CheckReaders asks for the health of other targets. With Unpaused, it fails for now if one could not be restarted.
	CheckReaders struct {
		Refs     []string
		Unpaused bool
	}
	// RestartReaders asks for the changes that restart other targets, and makes those that do not exist yet.
	// With Withdraw it makes none, and cancels those that have not ended.
	RestartReaders struct {
		Refs []string
		// Round is the same each time that the same changes are meant.
		Round    string
		Request  change.Request
		Withdraw bool
	}
	// ReadBaseline asks for its health before a write.
	ReadBaseline struct{}
	// ReadHealth asks for its health after one. With CanWait, the reads of other targets go first.
	ReadHealth struct {
		remote.Look
		CanWait bool
	}
	// Ask asks for a reading of each check. Since is when the workload came up after the write, and is zero before it.
	Ask struct {
		Checks []check.Check
		Since  time.Time
		// OwnRequests is how many of the workload's requests since then may be Amend's.
		OwnRequests int
	}
	// Gather has a failing workload's own words kept with some changes. After Patience it is answered, and goes on alone.
	Gather struct {
		ChangeIDs []string
		Patience  time.Duration
	}
	// Poll asks how an operation is going.
	Poll struct{ Address string }
	// Clean asks for a clean-up.
	Clean struct {
		remote.Cleanup
		Input remote.ReviewInput
	}
	// Write sends Desired, unless the read that it was made from began more than MaxAge ago. That is zero where the adapter reads again itself.
	Write struct {
		Desired    workload.Workload
		MaxAge     time.Duration
		WaitingFor string
	}
	// Wait ends the visit. With Spread, it may be made a little longer, so that targets do not all return together.
	Wait struct {
		Length     time.Duration
		WaitingFor string
		Spread     bool
	}
)

func (Load) action()           {}
func (Reserve) action()        {}
func (Read) action()           {}
func (Open) action()           {}
func (CheckReaders) action()   {}
func (RestartReaders) action() {}
func (ReadBaseline) action()   {}
func (ReadHealth) action()     {}
func (Ask) action()            {}
func (Gather) action()         {}
func (Poll) action()           {}
func (Clean) action()          {}
func (Write) action()          {}
func (Wait) action()           {}
