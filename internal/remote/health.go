package remote

import (
	"time"

	"github.com/amend/amend/internal/workload"
)

// OverdueStart is how long something must have been unready for that alone to show that it is broken.
const OverdueStart = 10 * time.Minute

// A Look says what a look at health must cover, beside the status.
type Look struct {
	Restarts bool
	// Brief lets good news rest on less, since it only begins a soak, which a full look ends.
	Brief bool
	// Sure lets bad news rest on more, since it is to excuse a change.
	Sure bool
	// Variables are those that have been set, and may refer to something that cannot be had.
	Variables []workload.Key
	// Probes are liveness probes that are new, and may be unable to run at all.
	Probes []workload.Key
	// Revisions are older ones that have been restarted since the last write, and are judged with the newest. Outgoing are the replicas that they had then.
	Revisions, Outgoing []string
}

// Health is one look at a workload's newest revision.
type Health struct {
	Status Status
	// Detail is the platform's own account, and may quote a value.
	Detail string
	// Revision is what was judged, if that is known. It changes with a deploy, and not with scaling.
	Revision string
	// Broken is true on evidence that the revision cannot run. Starting, scaling,
	// waking, restarting and one failed replica among sound ones are no such evidence.
	Broken bool
	// Where health comes from asking the workload, it is Unreachable if no answer of its own came, and Erring if that was a fault which starting does not explain.
	Unreachable, Erring bool
	// Oldest names the oldest replica, if any is known to be ready.
	Oldest string
	// Restarts holds, if they were asked for, each container of the revision that has restarted.
	Restarts map[string]Restart
	// Warnings say what a good status leaves unproved, and Unseen what the platform refused to show.
	Warnings, Unseen []workload.Warning
}

// Waking reports whether nothing answers for it yet, and nothing is known to be wrong.
func (h Health) Waking() bool {
	return h.Status == Starting || h.Status == Asleep || h.Status == Settling && h.Oldest == ""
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
	// Starting means not healthy, with nothing known to be wrong.
	Starting Status = iota
	// Settling means that it only lacks replicas which are new, as when it scales, wakes or was evicted.
	Settling
	// Degraded means that it reports trouble, from which it may still recover.
	Degraded
	// Unhealthy means that it has failed.
	Unhealthy
	// Healthy means that it runs and passes its probes.
	Healthy
	// Asleep means that nothing runs, though it may wake at any time.
	Asleep
	// Stopped means that nothing runs, so waiting would tell nothing.
	Stopped
	// Unobservable means that what runs may not be the newest revision, so waiting would tell nothing.
	Unobservable
)

// The warnings of a change that was not seen running, or not for long enough.
const (
	CodeNotObserved     = "health_not_observed"
	CodeSoakInterrupted = "soak_interrupted"
)

// CodeEvidenceNotRead is the warning of a failure that lacks some of the workload's own words.
const CodeEvidenceNotRead = "evidence_not_read"

// NotObserved returns health with a status that proves nothing, and a warning that says why.
func NotObserved(status Status, why string) Health {
	return Health{Status: status, Detail: why, Warnings: []workload.Warning{{Code: CodeNotObserved, Detail: why}}}
}

// Evidence is something that a failing workload, or its platform, has said. It can hold any secret.
type Evidence struct {
	Source string `json:"source"`
	Text   string `json:"text"`
}
