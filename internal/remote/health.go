package remote

import (
	"time"

	"github.com/amend/amend/internal/workload"
)

// OverdueStart is the age past which something that is not ready is Degraded rather than Starting.
const OverdueStart = 10 * time.Minute

// Health is one look at a workload's newest revision.
type Health struct {
	Status Status
	// Detail is the platform's own account, and may quote a value.
	Detail string
	// Restarts holds, if they were asked for, each container of the revision that has restarted.
	Restarts map[string]Restart
	// Warnings say what a good status leaves unproved.
	Warnings []workload.Warning
}

// A Restart counts one container's restarts.
type Restart struct {
	Count int
	// Detail may quote a value.
	Detail string
}

// A Status is a verdict on a revision.
type Status int

const (
	// Starting means not healthy yet, with nothing known to be wrong.
	Starting Status = iota
	// Degraded means that it reports trouble, from which it may still recover.
	Degraded
	// Unhealthy means that it has failed.
	Unhealthy
	// Healthy means that it runs and passes its probes.
	Healthy
	// Unobservable means that nothing runs, so waiting would tell nothing.
	Unobservable
)

// NotObserved returns the warning for health that could not be seen.
func NotObserved(why string) workload.Warning {
	return workload.Warning{Code: "health_not_observed", Detail: why}
}
