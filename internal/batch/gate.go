package batch

import (
	"fmt"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// planSoak sets how long the batch must stay healthy. A bad liveness or startup
// probe looks fine until it has had time to fail, so the default covers that time.
func (d *decider) planSoak(desired workload.Workload) {
	b, soak := d.Batch, d.limits.Soak
	for _, c := range d.members {
		for _, e := range c.Edits {
			key, probe := e.Key, e.After
			if probe == nil && e.Key.Name == workload.Startup { // it no longer shields the liveness probe
				key.Name = workload.Liveness
				probe = desired.Get(key)
			}
			if e.Key.Kind != workload.KindProbe || e.Key.Name == workload.Readiness || probe == nil {
				continue
			}
			needs := probe.Probe.TimeToFail()
			b.Watch.ForgivesNone, soak = true, max(soak, min(needs, d.limits.MaxProbeSoak))
			if needs > max(d.limits.MaxProbeSoak, d.limits.Soak) && b.Gate.Enabled && !b.Gate.SoakGiven {
				c.Warnings = append(c.Warnings, workload.Warning{Code: change.CodeSoakCut, Detail: fmt.Sprintf(
					"%s needs %s to fail, but is watched for only %s; set healthGate.soakSeconds to watch longer", key, needs, d.limits.MaxProbeSoak)})
			}
		}
	}
	if b.Gate.SoakGiven {
		soak = time.Duration(b.Gate.SoakSeconds) * time.Second
	}
	b.Watch.SoakMillis = soak.Milliseconds()
}

// gate takes one look at the batch's health, and passes it, fails it or waits.
func (d *decider) gate() Action {
	if d.facts.Health == nil {
		return d.look()
	} else if d.facts.Health.Err != nil {
		return d.healthUnread(d.facts.Health.Err)
	}
	d.identifyRevision() // it may have come late
	found, ask := d.withChecks(d.watch(d.facts.Health.Value))
	switch {
	case ask != nil:
		return ask
	case found.failure != nil:
		next := d.failOrRollBack(*found.failure)
		if d.Undoing() {
			d.Batch.Undo.Check = found.check
		}
		return next
	case found.wait == nil:
		return d.pass(found.warnings)
	case d.inTheWay():
		return d.makeWay(found)
	case !found.soaking && d.mayBeStuck():
		if next, _ := d.unblock(); next != nil { // if that cannot be done, the health's detail says what is left to do
			return next
		}
	}
	return *found.wait
}

// look asks for health, with what the soak needs to know.
func (d *decider) look() Action {
	b := d.Batch
	look := remote.Look{Restarts: b.soak() > 0 || b.Watch.ForgivesNone || !b.Intent.Writes}
	if s := b.Spread; s.Restarted {
		look.Revisions, look.Outgoing = s.Names, s.Outgoing
	}
	for _, e := range d.netEdits() {
		if e.Key.Kind == workload.KindProbe && e.Key.Name == workload.Liveness && e.After != nil && b.Undo == nil {
			look.Probes = append(look.Probes, e.Key)
		} else if e.Key.Kind == workload.KindEnv && e.After != nil && b.Undo == nil {
			look.Variables = append(look.Variables, e.Key)
		}
	}
	if d.live.InPlace && !b.Intent.Writes {
		look.Variables = d.setAlready()
	}
	if d.facts.Scarce && b.Undo == nil {
		return d.spare(ReadHealth{Look: look})
	}
	return ReadHealth{Look: look}
}

// mayBeStuck reports whether the batch could be held up by what it repairs.
func (d *decider) mayBeStuck() bool {
	return d.Batch.Intent.WasUnready || d.Batch.Intent.WasUnhealthy
}

// healthUnread waits, since Amend's own blindness says nothing of the edits. If it lasts, what was never seen healthy is undone.
func (d *decider) healthUnread(cause *remote.Error) Action {
	switch w, lasts := d.Batch.Watch, d.blockedTooLong() || !cause.Retryable() && d.healthOverdue(); {
	case !lasts && d.inTheWay():
		return d.makeWay(finding{soaking: !w.HealthySince.IsZero()})
	case !lasts && cause.Code == remote.CodeThrottled: // that is its place in line
		return Wait{Length: max(cause.RetryAfter, minPollDelay), WaitingFor: "the platform: " + cause.Detail}
	case !lasts:
		return d.lookAgain(0, "the platform: "+cause.Detail).atLeast(cause.RetryAfter)
	case w.CameUp || w.CameUpBefore:
		return d.handleReadError(cause)
	}
	return d.failOrRollBack(*d.timedOut("its health could not be read: " + cause.Detail))
}
