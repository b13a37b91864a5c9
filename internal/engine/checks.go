package engine

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/check/ask"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
)

// workloadPatience is how long a visit keeps its worker while it waits for a workload's own answer.
const workloadPatience = 200 * time.Millisecond

// health looks at the workload, which on some platforms means asking it.
func (v *visit) health(ctx context.Context, look remote.Look) *batch.Answer[remote.Health] {
	if v.snapshot.State().InPlace {
		defer time.AfterFunc(workloadPatience, v.free).Stop()
	}
	health := answer(v.snapshot.Health(ctx, look))
	health.At = v.lease.Now()
	return health
}

// ask takes the readings side by side.
func (v *visit) ask(ctx context.Context, a batch.Ask) map[string]check.Reading {
	defer time.AfterFunc(workloadPatience, v.free).Stop()
	state := v.snapshot.State()
	names := check.Names{"name": state.Target.Name, "revision": state.Revision, "host": state.Host, "revisionHost": state.Host}
	if !a.Since.IsZero() {
		names["revisionHost"] = cmp.Or(state.RevisionHost, state.Host)
	}
	maps.Copy(names, v.source.Describe().Parts(state.Target.Ref))
	meter, _ := v.snapshot.(platform.Meter)

	var mu sync.Mutex
	var asking sync.WaitGroup
	readings := map[string]check.Reading{}
	for _, c := range a.Checks {
		subject := ask.Subject{Names: names, Meter: meter, OwnRequests: a.OwnRequests, Since: v.facts.Now.Add(-c.Window)}
		if a.Since.After(subject.Since) {
			subject.Since = a.Since
		}
		asking.Go(func() {
			reading := v.opts.Asker.Read(platform.Alongside(ctx), c, subject)
			mu.Lock()
			defer mu.Unlock()
			readings[c.Name] = reading
		})
	}
	asking.Wait()
	return readings
}
