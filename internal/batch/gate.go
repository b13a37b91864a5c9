package batch

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// maxReplacements is how often an outside deploy restarts the gate's clocks,
// so that an app which is deployed all day still gives a verdict.
const maxReplacements = 3

// planSoak sets how long the batch must stay healthy. A bad liveness or startup
// probe looks fine until it has had time to fail, so the default covers that time.
func (d *decider) planSoak(desired workload.Workload) {
	b, soak := d.Batch, d.limits.Soak
	for _, c := range d.members {
		for _, e := range c.Edits {
			probe := e.After
			if probe == nil && e.Key.Name == workload.Startup { // it no longer shields the liveness probe
				probe = desired.Get(workload.Key{Container: e.Key.Container, Kind: e.Key.Kind, Name: workload.Liveness})
			}
			if e.Key.Kind != workload.KindProbe || e.Key.Name == workload.Readiness || probe == nil {
				continue
			}
			needs := probe.Probe.TimeToFail()
			b.Watch.ForgivesNone, soak = true, max(soak, min(needs, d.limits.MaxProbeSoak))
			if needs > max(d.limits.MaxProbeSoak, d.limits.Soak) && b.Gate.Enabled && !b.Gate.SoakGiven {
				c.Warnings = append(c.Warnings, workload.Warning{Code: "soak_cut", Detail: fmt.Sprintf(
					"%s needs %s to fail, but is watched for only %s; set healthGate.soakSeconds to watch longer", e.Key, needs, d.limits.MaxProbeSoak)})
			}
		}
	}
	if b.Gate.SoakGiven {
		soak = time.Duration(b.Gate.SoakSeconds) * time.Second
	}
	b.Watch.SoakMillis = soak.Milliseconds()
}

// health returns that of the newest revision, which must be newer than the batch's write.
func (d *decider) health() (remote.Health, *remote.Error) {
	answer, stale := d.facts.Health, d.Batch.Intent.StaleRevision
	if answer.Err == nil && answer.Value.Status != remote.Unobservable && stale != "" && stale == d.live.Revision {
		return remote.Health{Detail: "the platform has not made a new revision"}, nil
	}
	return answer.Value, answer.Err
}

// gate takes one look at the batch's health, and passes it, fails it or waits.
func (d *decider) gate() Action {
	b, w := d.Batch, &d.Batch.Watch
	if d.facts.Health == nil {
		return ReadHealth{Restarts: b.soak() > 0 || w.ForgivesNone || !b.Intent.Writes}
	}
	d.trackReplacement()
	health, failure := d.health()
	overdue, wasHealthy := d.gateOverdue(), !w.HealthySince.IsZero()
	switch {
	case failure != nil:
		return d.healthUnread(failure)
	case health.Status == remote.Healthy:
		return d.soak(health)
	case health.Status == remote.Unobservable:
		return d.pass(health.Warnings)
	case health.Status == remote.Unhealthy, health.Status == remote.Degraded && wasHealthy:
		return d.failOrRollBack(change.Failure{Code: codeUnhealthy, Detail: health.Detail})
	case overdue && (!wasHealthy || w.Relapsed):
		return d.timeOut(health.Detail)
	}
	// A look that finds it not ready starts the soak again. After the timeout that
	// is allowed once, since an outside deploy that has not shown yet can cause it.
	w.HealthySince, w.Relapsed, d.out.TooEarly = time.Time{}, overdue, d.since(b.Operation.SentAt)
	// A repair can be held up by what it repairs. If that cannot be helped, the health's detail says what is left to do.
	if ask, _ := d.unblock(); ask != nil && b.Intent.WasUnhealthy {
		return ask
	}
	return d.lookAgain(0, "health: "+health.Detail)
}

// healthUnread waits. Amend's own blindness is no reason to undo what was healthy, or was only throttled.
func (d *decider) healthUnread(cause *remote.Error) Action {
	excused := !d.Batch.Watch.HealthySince.IsZero() || cause.Code == remote.CodeThrottled
	if d.blindGateOverdue() || d.gateOverdue() && !excused {
		return d.timeOut("its health could not be read: " + cause.Detail)
	}
	return d.lookAgain(0, "the platform: "+cause.Detail).atLeast(cause.RetryAfter)
}

func (d *decider) timeOut(detail string) Action {
	return d.failOrRollBack(change.Failure{Code: "health_timeout", Detail: fmt.Sprintf("not healthy after %s: %s", d.Batch.timeout(), detail)})
}

// trackReplacement turns the gate to the revision of an outside deploy that has replaced the one being watched.
func (d *decider) trackReplacement() {
	w := &d.Batch.Watch
	if w.Revision != "" && w.Revision != d.live.Revision && w.Replacements < maxReplacements {
		w.Replacements++
		d.Batch.Since, w.HealthySince, w.Relapsed = d.facts.Now, time.Time{}, false
	}
	d.identifyRevision() // it may have come late
	w.Revision = d.live.Revision
}

// soak keeps a healthy batch under watch until its time is up.
func (d *decider) soak(health remote.Health) Action {
	b, w := d.Batch, &d.Batch.Watch
	if w.HealthySince.IsZero() {
		w.HealthySince, d.out.InTime = d.facts.Now, true
		// Restarts on the way up are forgiven, unless the change is to a probe that causes them.
		if w.Forgiven == nil && !w.ForgivesNone {
			w.Forgiven = map[string]int{}
			for name, restart := range health.Restarts {
				w.Forgiven[name] = restart.Count
			}
		}
	}
	restarted := slices.Sorted(maps.Keys(health.Restarts))
	for _, name := range restarted {
		if restart := health.Restarts[name]; restart.Count > w.Forgiven[name] {
			return d.failOrRollBack(change.Failure{Code: codeUnhealthy, Detail: fmt.Sprintf("%s restarted. %s", name, restart.Detail)})
		}
	}
	left := b.soak() - d.since(w.HealthySince)
	if left <= 0 {
		if len(restarted) > 0 {
			health.Warnings = append(slices.Clip(health.Warnings), workload.Warning{Code: "restarts_seen",
				Detail: fmt.Sprintf("it is healthy now, but %s had restarted before it was watched", restarted[0])})
		}
		return d.pass(health.Warnings)
	}
	length := min(max(b.soak()/5, minPollDelay), maxPollDelay)
	if d.facts.Scarce { // the counts of restarts show what happened in between
		length = time.Minute
	}
	return Wait{Length: min(left, length), WaitingFor: fmt.Sprintf("the soak: healthy so far, with %s of %s to go", left.Round(time.Second), b.soak())}
}

// failOrRollBack deals with a batch that did not come good: it is undone, unless that
// is not wanted or would not help.
func (d *decider) failOrRollBack(failure change.Failure) Action {
	switch b := d.Batch; {
	case d.dropCancelled():
		return d.beginRollback(failure)
	case !b.Intent.Writes:
		failure.Code, failure.Detail = codeUnhealthy, "nothing had to be written, but the workload is not healthy: "+failure.Detail
		if d.live.Failed {
			failure.Detail += " To try that write again, change any variable."
		}
	case b.Intent.WasUnhealthy:
		failure.Detail += " (The workload was unhealthy before this change, so the edit was kept: it may be half of a repair.)"
	case !b.Gate.Rollback:
		failure.Detail += " (Rollback is off, so the edit was kept.)"
	default:
		return d.beginRollback(failure)
	}
	return d.leaveInPlace(failure)
}

// leaveInPlace fails the members and records which of their edits the target holds.
func (d *decider) leaveInPlace(failure change.Failure) Action {
	standing := slices.DeleteFunc(d.netEdits(), func(e workload.Edit) bool { return !d.live.Workload.Holds(e) })
	// Unread, the platform is taken to hold what it accepted and has not been seen to give back.
	presumed := !d.wasRead && (!d.Undoing() || !d.Batch.Undo.Restored)
	for _, c := range d.members {
		switch {
		case len(c.Edits) == 0 && d.Undoing(): // its verdict is worked out again
		case c.Error != nil:
			d.refuse(c)
		default:
			c.Applied = len(c.Edits) == 0 || len(among(c.Edits, standing)) > 0 || presumed
			d.fail(c, failure)
		}
	}
	return d.close()
}
