package batch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// maxReplacements is how often a later write restarts the gate's clocks,
// so that an app which is deployed all day still gives a verdict.
const maxReplacements = 3

// A finding is what one look at health comes to: a failure, a wait or, with neither, a pass.
type finding struct {
	failure *change.Failure
	// check names the one that has failed, if one has.
	check string
	wait  *Wait
	// soaking is true when only time stands between it and a pass.
	soaking  bool
	warnings []workload.Warning
}

// watch adds a look to the record of the batch's revision, or of its rollback's.
func (d *decider) watch(h remote.Health) finding {
	b, w := d.Batch, &d.Batch.Watch
	if d.Blocked.Since = (time.Time{}); d.live.InPlace {
		return d.watchInPlace(h)
	}
	if unwatchable := h.Status == remote.Stopped || h.Status == remote.Unobservable; (unwatchable || h.Status == remote.Asleep) && d.wasFailing(h) {
		return stoppedFailing(h)
	} else if unwatchable {
		return finding{warnings: h.Warnings}
	} else if stale := b.Intent.StaleRevision; stale != "" && stale == h.Revision {
		h = remote.Health{Detail: "the platform has not made a new revision"}
	}
	if h.Revision != "" && d.follow(b, h.Revision) {
		w.ForgivesNone = false // the new revision may stumble for reasons of its own
	}
	began := !w.HealthySince.IsZero()
	if h.Status == remote.Unhealthy || h.Status == remote.Degraded && began {
		return finding{failure: &change.Failure{Code: codeUnhealthy, Detail: h.Detail}}
	} else if failure := w.restarted(h); began && failure != nil {
		return finding{failure: failure}
	}
	switch {
	case h.Status == remote.Asleep:
		w.Slept, w.HealthySince, w.UnreadyMillis = true, time.Time{}, 0
		return d.served(h, b.Since, "it is asleep")
	case h.Status == remote.Healthy:
		return d.soak(h)
	case h.Status == remote.Settling && h.Oldest != "" && d.healthOverdue(): // it runs, and may never stop scaling
		h.Warnings = append(slices.Clip(h.Warnings), workload.Warning{Code: "still_scaling", Detail: "not every replica was seen ready: " + h.Detail})
		return d.soak(h)
	}
	return d.unready(h)
}

// wasFailing reports whether a revision that can no longer be watched had shown that it does not start. Falling silent does not clear it.
func (d *decider) wasFailing(h remote.Health) bool {
	b, w := d.Batch, d.Batch.Watch
	long := w.UnreadyMillis >= min(b.timeout()*2/3, failingAfter).Milliseconds()
	return b.Undo == nil && !w.CameUp && (w.Troubled || long) && (h.Revision == "" || h.Revision == w.Revision)
}

func stoppedFailing(h remote.Health) finding {
	return finding{failure: &change.Failure{Code: codeUnhealthy, Detail: "it did not become healthy for as long as it ran, and now " + h.Detail}}
}

// follow turns a batch's watch to a revision, and reports whether that has replaced another.
func (d *decider) follow(b *Batch, revision string) bool {
	w := &b.Watch
	replaced := w.Revision != "" && w.Revision != revision
	if w.Revision = revision; !replaced {
		return false
	}
	w.CameUp, w.CameUpBefore, w.Forgiven = false, w.CameUpBefore || w.CameUp, nil
	if w.Replacements++; w.Replacements <= maxReplacements {
		b.Since, w.UnreadyMillis, w.Relapsed = d.facts.Now, 0, false
		w.ErringMillis, w.Tallies, w.CheckedSince = 0, nil, time.Time{}
	}
	w.HealthySince = time.Time{}
	return true
}

// unready waits for a revision that is not healthy, until its time is up.
func (d *decider) unready(h remote.Health) finding {
	w, overdue, patience := &d.Batch.Watch, d.healthOverdue(), d.Batch.timeout()
	w.Troubled = h.Status == remote.Degraded
	d.seenStarting()
	if d.out.TooEarly = d.since(d.Batch.Operation.AcceptedAt); h.Status == remote.Settling && h.Oldest != "" {
		w.UnreadyMillis = 0
	}
	// New replicas, after a sleep or in place of others, get the whole timeout again.
	if excused := w.Slept || w.CameUp && h.Status == remote.Settling; !excused {
		if patience = min(patience*2/3, unreadyPatience); !w.HealthySince.IsZero() {
			// A relapse starts the soak again. After the timeout that is allowed
			// once, since an outside deploy that has not shown yet can cause it.
			if w.Relapsed {
				return finding{failure: d.timedOut(h.Detail)}
			}
			w.HealthySince, w.Relapsed = time.Time{}, overdue
		}
	}
	if overdue && w.UnreadyMillis >= patience.Milliseconds() {
		return finding{failure: d.timedOut(h.Detail)}
	}
	wait := d.lookAgain(0, "health: "+h.Detail)
	w.UnreadyMillis += min(wait.Length, maxPollDelay).Milliseconds()
	wait.Length = d.fromLookStart(wait.Length)
	return finding{wait: &wait, soaking: !w.HealthySince.IsZero()}
}

func (d *decider) timedOut(detail string) *change.Failure {
	return &change.Failure{Code: codeTimeout, Detail: fmt.Sprintf("not healthy after %s: %s", d.Batch.timeout(), detail)}
}

// soak keeps a running revision under watch until one replica has lasted for the whole of its time.
func (d *decider) soak(h remote.Health) finding {
	b, w := d.Batch, &d.Batch.Watch
	if w.UnreadyMillis = 0; w.HealthySince.IsZero() || w.replacedBy(h) {
		disturbed := w.Replacements > maxReplacements || w.CameUp && (w.Slept || !w.HealthySince.IsZero())
		if disturbed && d.since(b.Since) > b.timeout()+b.soak() {
			return finding{warnings: append(slices.Clip(h.Warnings), workload.Warning{Code: remote.CodeSoakInterrupted,
				Detail: fmt.Sprintf("it is healthy, but its replicas were replaced so often that none was watched for %s", b.soak())})}
		}
		if failure := d.beginSoak(h); failure != nil {
			return finding{failure: failure}
		}
	}
	if w.Oldest = cmp.Or(w.Oldest, h.Oldest); len(h.Restarts) > 0 {
		h.Warnings = append(slices.Clip(h.Warnings), workload.Warning{Code: "restarts_seen",
			Detail: fmt.Sprintf("it is healthy now, but %s had restarted before it was watched", slices.Min(slices.Collect(maps.Keys(h.Restarts))))})
	}
	return d.served(h, w.HealthySince, "healthy so far")
}

// beginSoak forgives restarts on the way up, unless the change is to a probe that causes them. It returns the failure for any other.
func (d *decider) beginSoak(h remote.Health) *change.Failure {
	w, late := &d.Batch.Watch, d.looksLate()
	if !w.ForgivesNone && !late {
		earlier := w.Forgiven
		w.Forgiven = map[string]int{}
		for name, restart := range h.Restarts {
			w.Forgiven[name] = restart.Count
			if w.CameUp && h.Oldest == w.Oldest { // it is the same replica, which was up already
				w.Forgiven[name] = earlier[name]
			}
		}
	}
	w.HealthySince, w.Oldest, w.CameUp, d.out.InTime = d.facts.Now, h.Oldest, true, true
	failure := w.restarted(h)
	if failure != nil && late {
		failure.Detail = "reads were too scarce to tell whether this was on its way up: " + failure.Detail
	}
	return failure
}

// replacedBy reports whether other replicas have taken over from the one that was soaking.
func (w *Watch) replacedBy(h remote.Health) bool {
	return h.Oldest != "" && w.Oldest != "" && h.Oldest != w.Oldest
}

// restarted returns the failure for a restart that is not forgiven, or nil.
func (w *Watch) restarted(h remote.Health) *change.Failure {
	if w.replacedBy(h) && !w.ForgivesNone { // the soak begins again on them
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(h.Restarts)) {
		if restart := h.Restarts[name]; restart.Count > w.Forgiven[name] {
			return &change.Failure{Code: codeUnhealthy, Detail: fmt.Sprintf("%s restarted. %s", name, restart.Detail)}
		}
	}
	return nil
}

// served passes a revision if the look began after the soak's end, and otherwise waits for that.
func (d *decider) served(h remote.Health, since time.Time, state string) finding {
	soak, trusted := d.Batch.soak(), d.believesUnseen(h)
	found := finding{soaking: true, warnings: slices.Concat(h.Warnings, h.Unseen)}
	if soak > 0 && d.facts.Read.Began.Sub(since) < soak {
		left, length := max(soak-d.since(since), 0), d.fromLookStart(min(max(soak/5, minPollDelay), eagerDelay))
		if d.live.InPlace {
			length = d.lookDelay()
		} else if d.facts.Scarce { // the counts of restarts show what happened in between
			length = time.Minute
		} else if d.since(since) > eagerTime {
			length = maxPollDelay
		}
		found.wait = &Wait{Length: min(left, length), WaitingFor: fmt.Sprintf("the soak: %s, with %s of %s to go", state, left.Round(time.Second), soak)}
	} else if !trusted {
		found.wait = &Wait{Length: briefPatience.length / 2, WaitingFor: "the platform: " + h.Unseen[0].Detail}
	}
	return found
}
