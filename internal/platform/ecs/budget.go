package ecs

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/repeat"
)

// A budget keeps one replica within ECS's token buckets for an account and a region. It implements platform.Budget.
type budget struct {
	name    string
	buckets map[string]*rate.Limiter
}

// newBudget takes the sizes from the developer guide's "Request throttling". It leaves
// half of each burst and a fifth of each rate to the account's other callers.
func newBudget(name string) *budget {
	bucket := func(burst int, perSecond rate.Limit) *rate.Limiter { return rate.NewLimiter(perSecond*4/5, burst/2) }
	serviceReads, taskReads := bucket(100, 20), bucket(100, 20)
	return &budget{name: name, buckets: map[string]*rate.Limiter{
		listServices: serviceReads, describeServices: serviceReads, listTasks: taskReads, describeTasks: taskReads,
		describeDefinition: bucket(50, 20), registerDefinition: bucket(20, 1), updateService: bucket(50, 5)}}
}

// maxWait is how long a worker or a caller waits in line, and maxPatientWait how long a scan does.
const maxWait, maxPatientWait = 1500 * time.Millisecond, 10 * time.Second

func (b *budget) take(ctx context.Context, action string) error {
	patience := maxWait
	if platform.ReservationOf(ctx).Priority.Patient() {
		patience = maxPatientWait
	}
	turn := b.buckets[action].Reserve()
	wait := turn.Delay()
	if wait > patience || wait > 0 && !repeat.Sleep(ctx, wait) {
		turn.Cancel()
		return throttled(action, wait)
	}
	return nil
}

func throttled(action string, wait time.Duration) error {
	return &remote.Error{Class: remote.Transient, Code: remote.CodeThrottled, Detail: "Amend is keeping within ECS's limit on " + action, RetryAfter: wait}
}

// drain empties a bucket that ECS has shown to be empty, and returns how long to keep away.
func (b *budget) drain(action string) time.Duration {
	bucket := b.buckets[action]
	bucket.ReserveN(time.Now(), max(int(bucket.Tokens()), 0))
	return time.Second
}

func (b *budget) Name() string { return b.name }

// Reserve looks at the smallest bucket, and keeps the last of it from rollouts, for rollbacks and single changes.
func (b *budget) Reserve(ctx context.Context) error {
	bucket, needed := b.buckets[registerDefinition], 0.0
	if platform.ReservationOf(ctx).Priority >= platform.Bulk {
		needed = 2
	}
	if lacking := needed - bucket.Tokens(); lacking > 0 {
		return throttled(registerDefinition, time.Duration(lacking/float64(bucket.Limit())*float64(time.Second))+100*time.Millisecond)
	}
	return nil
}

func (b *budget) Release(context.Context) {}

func (b *budget) Scarce(p platform.Priority) bool {
	bucket := b.buckets[listTasks]
	return p >= platform.Bulk && bucket.Tokens() < float64(bucket.Burst())/4
}
