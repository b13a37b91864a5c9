// Package platform is the interface to the systems that run workloads. Each such
// system has an adapter in a package below this one. Every failure is a *remote.Error.
package platform

import (
	"context"
	"time"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A Platform finds and reads workloads. It may also be a Poller, a Limiter or a Lister.
type Platform interface {
	Describe() remote.Description
	// Resolve checks, without a call, that ref is one of its own and may be touched.
	Resolve(ref string) (remote.Target, error)
	// Areas returns the parts of the platform whose workloads may be touched.
	Areas(ctx context.Context) ([]Area, error)
	// Read fetches a workload as it is now.
	Read(ctx context.Context, ref string) (Snapshot, error)
	// Identity says who Amend is there.
	Identity(ctx context.Context) (string, error)
	// Lacks returns the rights that Amend lacks on a target, or in the area with that KeyPrefix. With onlyToWrite it looks at no other.
	Lacks(ctx context.Context, refOrArea string, onlyToWrite bool) ([]remote.Lack, error)
}

// A Poller is a Platform whose writes go on after they are answered.
type Poller interface {
	// Poll asks once how a write is going.
	Poll(ctx context.Context, operation string) (remote.Progress, error)
}

// A Limiter is a Platform that limits requests, rather than queueing them itself.
type Limiter interface {
	// Budget returns the limit that a target is under.
	Budget(ref string) Budget
}

// A Lister is a Limiter whose lists give targets in full.
type Lister interface {
	// Neighbours returns an area that has the target, and whose list costs far less than reading each of them. Its KeyPrefix is only a name.
	Neighbours(ref string) Area
}

// An Area is one part of a platform, such as a resource group.
type Area struct {
	// KeyPrefix starts the Key of every target in the area.
	KeyPrefix string
	// List hands its workloads over a page at a time, since they may not all fit in memory. After an error the list is incomplete.
	List func(ctx context.Context, visit func(Page) error) error
}

// A Page is some of an area's workloads.
type Page struct {
	Targets []remote.Target
	// Listed are those that the list gave in full. A list can lag, so they are not for writing.
	Listed []Snapshot
	// Named are those of which it gave only the name, the tags or labels, and perhaps when they were Modified.
	Named []remote.State
	// Unlisted, if set, is a kind of target that Amend lacks the optional right to list here. It may still read some.
	Unlisted string
}

// A Snapshot is one read of a workload, and the only way to write it. It may also be an Opener, a DryRunner, a Cleaner, a Meter, a Tester or a Witness.
type Snapshot interface {
	remote.Reviewer
	// Write sends desired once, changing nothing else that was read. It sends nothing after notAfter.
	Write(ctx context.Context, desired workload.Workload, notAfter time.Time) (remote.Progress, error)
	// Health looks at the newest revision, and at what else is asked.
	Health(ctx context.Context, look remote.Look) (remote.Health, error)
}

// An Opener is a Snapshot of something that has secrets, or that others use.
type Opener interface {
	// Open returns the same read with what is needed. Only one that has Values can write secrets.
	Open(ctx context.Context, need remote.Need) (Snapshot, error)
}

// Open completes a snapshot, if there is more to it.
func Open(ctx context.Context, s Snapshot, need remote.Need) (Snapshot, error) {
	if opener, ok := s.(Opener); ok {
		return opener.Open(ctx, need)
	}
	return s, nil
}

// A DryRunner is a Snapshot whose platform can try a write without making it.
type DryRunner interface {
	// DryRun asks whether the platform would take desired. Its warnings may quote a value.
	DryRun(ctx context.Context, desired workload.Workload) ([]workload.Warning, error)
}

// A Cleaner is a Snapshot whose State can list clean-ups.
type Cleaner interface {
	// Clean does one of them if it is needed, and says what it did. It fails as Denied if that is left to a person.
	Clean(ctx context.Context, c remote.Cleanup, input remote.ReviewInput) (did string, _ error)
}

// A Meter is a Snapshot whose platform counts a workload's requests.
type Meter interface {
	// Requests counts those of the newest revision since a time, and those among them that it answered
	// with a 5xx. It fails with errors.ErrUnsupported if the workload takes none.
	Requests(ctx context.Context, since time.Time) (all, failed float64, _ error)
}

// A Tester is a Snapshot of a platform whose behaviour Amend assumes, and can try.
type Tester interface {
	HasETag() bool
	// WriteIfMatch is Write with an If-Match of the caller's, or none, and with no guard of Amend's.
	WriteIfMatch(ctx context.Context, desired workload.Workload, etag string) (remote.Progress, error)
}

// A Witness is a Snapshot whose platform keeps what a workload says.
type Witness interface {
	// Evidence returns the last words of the newest revision's failing replicas, and of the platform about them.
	// An error says what could not be read, and comes with the rest.
	Evidence(ctx context.Context) ([]remote.Evidence, error)
}
