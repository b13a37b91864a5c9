package batch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// This file has the rules for a target that is InPlace. Nothing on its platform says which
// values the process that answers has, so a good answer counts only once a restart has had its time.

// startPatience is how long it may give no good answer under the default timeout, since meanwhile nothing
// else serves. App Service itself gives a container 230 s to start.
const startPatience = 4 * time.Minute

// planRestart sets how long the old process may go on answering. A caller's soak has to hold that time too.
func (d *decider) planRestart() {
	b, restart := d.Batch, d.limits.RestartTime
	if !d.live.InPlace {
		return
	} else if !b.Intent.Writes && !d.live.Modified.IsZero() { // an earlier write may not have taken effect yet
		restart = d.restartLeft()
	}
	if whole := b.soak(); d.hurried() {
		d.warn(b.Gate.CutsRestart(restart)...)
		restart = min(restart, b.Gate.RestartShare())
		b.Watch.SoakMillis = (whole - restart).Milliseconds()
	}
	b.Intent.RestartMillis = restart.Milliseconds()
}

// restartLeft returns how long the restart that the target's last write began may yet take.
func (d *decider) restartLeft() time.Duration {
	if !d.live.InPlace {
		return 0
	}
	return d.limits.RestartTime - min(max(d.since(d.live.Modified), 0), d.limits.RestartTime)
}

// settled returns its health before a write, or waits while a bad answer may be that of an earlier write's restart, or of a cold start.
func (d *decider) settled(h remote.Health) (_ remote.Health, first Action) {
	if h.Status != remote.Degraded {
		return h, nil
	}
	d.beginBefore()
	left, starting := d.restartLeft(), h.Broken && !h.Erring
	if starting {
		left = max(left, wakePatience-d.since(d.Before.Since))
	}
	if left > 0 && !d.pressed() && d.since(d.members[0].ReadyAt) < d.limits.WriteTimeout/2 {
		return h, Wait{Length: min(left, maxPollDelay), WaitingFor: "it to finish starting: " + h.Detail}
	}
	h.Broken = h.Broken && left <= 0 && (!starting || d.since(d.live.Modified) > d.limits.RestartTime+startPatience)
	return h, nil
}

func (b *Batch) restart() time.Duration {
	return time.Duration(b.Intent.RestartMillis) * time.Millisecond
}

// lookDelay spaces the looks, since each costs several calls.
func (d *decider) lookDelay() time.Duration {
	if d.facts.Scarce {
		return maxSparingDelay
	}
	return min(max((d.Batch.restart()+d.Batch.soak())/15, minPollDelay), maxPollDelay)
}

// watchInPlace is watch for such a target. Any later write restarts it again, so its version stands in for a revision.
func (d *decider) watchInPlace(h remote.Health) finding {
	b, w := d.Batch, &d.Batch.Watch
	if outlasted := w.ErringMillis > 0 || w.UnreadyMillis > d.limits.RestartTime.Milliseconds(); h.Status == remote.Stopped && outlasted && d.wasFailing(h) {
		return stoppedFailing(h)
	} else if (h.Status == remote.Healthy || h.Status == remote.Degraded) && !h.Unreachable {
		b.Intent.WasUnreachable = false // Amend is not kept out after all
	}
	d.follow(b, d.live.Version)
	left := b.restart() - d.facts.Read.Began.Sub(b.Since)
	if w.CameUp || d.Undoing() && b.Undo.WasDown && h.Status == remote.Healthy { // the process that was down cannot be the one
		left = 0
	}
	blind := h.Unreachable && b.Intent.WasUnreachable
	switch {
	case h.Status == remote.Stopped:
		return finding{warnings: h.Warnings}
	case h.Status == remote.Unhealthy:
		return finding{failure: &change.Failure{Code: codeUnhealthy, Detail: h.Detail}}
	case h.Status != remote.Healthy && !blind && (left <= 0 || !b.Intent.WasUnready && !d.Undoing()):
		return d.down(h)
	case left > 0:
		return finding{wait: &Wait{Length: min(left, d.lookDelay()), WaitingFor: fmt.Sprintf("the restart: the old process may be what answers for another %s", max(left.Round(time.Second), time.Second))}}
	case blind:
		unseen := remote.NotObserved(remote.Unobservable, "Amend could not reach it before the change either: "+h.Detail)
		return finding{warnings: slices.Concat(unseen.Warnings, h.Unseen)}
	}
	w.Troubled, w.ErringMillis = false, 0
	return d.soak(h)
}

// down waits for it to answer well. One relapse is taken for a restart that came late.
func (d *decider) down(h remote.Health) finding {
	b, w, delay := d.Batch, &d.Batch.Watch, d.lookDelay()
	patience := b.timeout()
	if b.Gate.TimeoutSeconds == change.DefaultGate.TimeoutSeconds {
		patience = startPatience
	}
	relapse := !w.HealthySince.IsZero()
	if w.Troubled = h.Status == remote.Degraded; !h.Erring {
		w.ErringMillis = 0
	}
	switch {
	case relapse && w.Relapsed:
		return finding{failure: &change.Failure{Code: codeUnhealthy, Detail: "it keeps going down: " + h.Detail}}
	case w.ErringMillis > max(d.limits.RestartTime*2/5, minPollDelay).Milliseconds():
		return finding{failure: &change.Failure{Code: codeUnhealthy, Detail: h.Detail}}
	case w.UnreadyMillis >= patience.Milliseconds():
		return finding{failure: &change.Failure{Code: codeTimeout, Detail: fmt.Sprintf("not healthy after %s: %s", patience, h.Detail)}}
	}
	spent := (delay + d.since(d.facts.Read.Began)).Milliseconds()
	if w.HealthySince, w.Relapsed, w.UnreadyMillis = (time.Time{}), w.Relapsed || relapse, w.UnreadyMillis+spent; h.Erring {
		w.ErringMillis += spent
	}
	if relapse { // the checks may have been answered by the old process
		w.Tallies, w.CheckedSince = nil, time.Time{}
	}
	return finding{wait: &Wait{Length: delay, WaitingFor: "health: " + h.Detail}}
}

// onlyRestartsInPlace reports whether the batch's write is one that no read can show.
func (d *decider) onlyRestartsInPlace() bool {
	return d.live.InPlace && workload.OnlyRestarts(d.netEdits())
}

// setAlready returns the variables of a batch that has nothing to write. A reference among them must resolve all the same.
func (d *decider) setAlready() (keys []workload.Key) {
	for _, c := range d.members {
		result, _ := workload.Apply(d.live.Workload, workload.Unconditional(c.Operations))
		for _, step := range result.Steps {
			if step.Key.Kind == workload.KindEnv && step.After != nil {
				keys = append(keys, step.Key)
			}
		}
	}
	return keys
}

// unsent returns what is left of a write that has landed in part.
func (d *decider) unsent() (ops []workload.Operation) {
	for _, e := range d.missing() {
		if d.live.InPlace && workload.Equivalent(d.live.Workload.Get(e.Key), e.Old()) {
			ops = append(ops, workload.Operation{Key: e.Key, Set: e.After, Replace: true})
		}
	}
	return ops
}

// sendRest finishes such a write. If that cannot be done, the part that has landed is undone.
func (d *decider) sendRest(overdue bool) Action {
	result, refusal := workload.Apply(d.live.Workload, d.unsent())
	if overdue || refusal != nil {
		return d.failInPart(cmp.Or(refusal, &workload.Refusal{Detail: errUnanswered.Detail}).Detail)
	}
	intent := &d.Batch.Intent
	intent.Partly, intent.Resent, intent.EarlierAt, intent.SentAt = true, true, intent.SentAt, d.facts.Now
	return d.send(result.Workload)
}

// failInPart undoes it even on a workload that was unhealthy, since nobody asked for a part.
func (d *decider) failInPart(why string) Action {
	failure := change.Failure{Code: codeOperationFailed, Detail: "only a part of the change could be written: " + why}
	if d.Batch.Gate.Rollback {
		return d.beginRollback(failure)
	}
	return d.failOrRollBack(failure)
}

// carried says which of some edits that have gone a swap has taken to another slot, or returns "".
func (d *decider) carried(gone []workload.Edit) string {
	var keys []string
	for _, e := range gone {
		if !slices.ContainsFunc(d.live.Sticky, func(name string) bool { return strings.EqualFold(name, e.Key.Name) }) {
			keys = append(keys, e.Key.String())
		}
	}
	if keys == nil || d.live.Swap.At.Equal(d.Batch.Intent.SwappedAt) {
		return ""
	}
	return fmt.Sprintf("a swap of %s came after the write, so the edit to %s is now in the other slot", d.live.Swap.Of, strings.Join(keys, ", "))
}

// noteCrossing says that a write may have replaced someone else's. Nothing can bring that back, since Amend never saw it.
func (d *decider) noteCrossing() {
	crossed := change.Failure{Code: "write_crossed", Detail: "someone else wrote to " + d.facts.Target.Name +
		" between Amend's read and its write. If they changed a setting, that edit is lost; find it in the activity log and make it again"}
	d.log(change.EventWriteCrossed, &crossed).CorrelationID = d.facts.Sent.Value.CorrelationID
	d.warn(workload.Warning(crossed))
}
