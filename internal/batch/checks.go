package batch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// This file holds a healthy workload to the operator's checks. What they said before the write is in baseline.go.

const (
	codeCheckFailed = "check_failed"
	// loggedReadings is how many of a check's readings are logged. After those, only a new outcome is.
	loggedReadings = 10
)

// checks returns those that the batch is held to now. A rollback repeats the one that failed, if that can tell at once.
func (d *decider) checks() []check.Check {
	u := d.Batch.Undo
	return slices.DeleteFunc(slices.Clone(d.facts.Checks), func(c check.Check) bool {
		return u != nil && (d.excused(c) || !u.OnTrial && (c.Name != u.Check || c.Window > 0) || u.Cause.Code != codeCheckFailed)
	})
}

func (d *decider) excused(c check.Check) bool {
	return d.Batch.Intent.Checks[c.Name].Outcome == check.Failed
}

// hurried reports whether the caller's soak is all the time that there is. Where there are checks, only the right to override allows that.
func (d *decider) hurried() bool {
	return d.Batch.Gate.SoakGiven && (len(d.facts.Checks) == 0 || d.Batch.Gate.Shortens(d.limits.Soak))
}

// withChecks adds the checks to what a look at health has found, or asks for the readings that are due.
func (d *decider) withChecks(found finding) (finding, Action) {
	b, checks := d.Batch, d.checks()
	switch {
	case len(checks) == 0 || found.failure != nil || found.wait != nil && !found.soaking:
		return found, nil
	case !b.Intent.Writes || d.facts.Health.Value.Status == remote.Stopped:
		found.warnings = append(slices.Clip(found.warnings), d.unchecked(checks)...)
		return found, nil
	}
	if b.Watch.CheckedSince.IsZero() {
		b.Watch.CheckedSince, b.Watch.OwnRequests = d.facts.Now, 0
	}
	if due := d.due(checks); d.facts.Readings == nil && due != nil {
		return found, Ask{Checks: due, Since: b.Watch.CheckedSince, OwnRequests: b.Watch.OwnRequests}
	} else if d.live.InPlace { // the look at health was a request
		b.Watch.OwnRequests++
	}
	d.takeReadings(checks)
	soakOver := found.wait == nil
	for _, c := range checks {
		if d.weigh(c, &found, soakOver); found.failure != nil {
			found.check = c.Name
			return found, nil
		}
	}
	for _, c := range checks {
		if found.wait != nil && !b.Watch.Tallies[c.Name].Latest.Final {
			found.wait.Length = min(found.wait.Length, d.untilDue(c))
		}
	}
	if found.wait == nil && d.facts.Readings != nil && d.since(d.facts.Read.Began) > maxReadAge { // the look at health is too old to pass on
		found.wait = &Wait{WaitingFor: "the checks"}
	}
	found.soaking = true
	return found, nil
}

// unchecked returns the warnings of a batch that has nothing to put to the checks.
func (d *decider) unchecked(checks []check.Check) (warnings []workload.Warning) {
	for _, c := range checks {
		switch before := d.Batch.Intent.Checks[c.Name]; {
		case d.Batch.Intent.Writes || before.Outcome == "":
			warnings = append(warnings, noData(c, "nothing runs"))
		case before.Outcome == check.Failed:
			warnings = append(warnings, d.excuse(c, before))
		case before.Outcome == check.NoData:
			warnings = append(warnings, noData(c, before.Detail))
		}
	}
	return warnings
}

// due returns the checks that are to be read now. One that has passed goes on for as long as the batch is watched.
func (d *decider) due(checks []check.Check) (due []check.Check) {
	for _, c := range checks {
		if t := d.Batch.Watch.Tallies[c.Name]; d.untilDue(c) <= 0 && !t.Latest.Final {
			due = append(due, c)
		}
	}
	return due
}

func (d *decider) untilDue(c check.Check) time.Duration {
	interval := c.Interval
	if d.facts.Scarce { // each reading costs a visit, and each visit a read
		interval = max(interval, maxSparingDelay)
	}
	return interval - min(d.since(d.Batch.Watch.Tallies[c.Name].At), interval)
}

// takeReadings tallies this visit's. Within its window, a check may still tell of the time before the write, unless it was seen to pass then.
func (d *decider) takeReadings(checks []check.Check) {
	w, answer := &d.Batch.Watch, cmp.Or(d.facts.Readings, &Answer[map[string]check.Reading]{})
	tallies := map[string]check.Tally{}
	for _, c := range checks {
		t, ripe := w.Tallies[c.Name], answer.At.Sub(w.CheckedSince) >= c.Window || c.Window == 0
		if r, ok := answer.Value[c.Name]; ok {
			if c.HTTP != nil {
				w.OwnRequests++
			}
			if t.Taken < loggedReadings || t.Latest.Outcome != r.Outcome {
				d.logReading(c, r, false)
			}
			// What was undone just before the write may have gone on serving until this came up.
			clean := d.lingers(c) == 0 && d.Batch.Intent.SentAt.Sub(d.UndoneAt) >= c.Window && !d.Undoing() && d.Batch.Intent.Checks[c.Name].Outcome == check.Passed
			if mayStillServe := w.Slept && !w.CameUp && d.since(d.UndoneAt) < wakePatience; !mayStillServe && (ripe || clean) {
				t = t.Count(c, r, answer.At, ripe)
			} else {
				t = t.Note(r, answer.At)
			}
		}
		tallies[c.Name] = t
	}
	w.Tallies = tallies
}

func (d *decider) logReading(c check.Check, r check.Reading, before bool) {
	event := d.log(change.EventCheckRead, nil)
	event.ChangeIDs, event.Check = idsOf(d.members), &change.EventReading{Name: c.Name, Outcome: string(r.Outcome), Detail: r.Detail, Before: before}
}

// weigh adds one check's verdict to a finding, or the wait for it.
func (d *decider) weigh(c check.Check, found *finding, soakOver bool) {
	t := d.Batch.Watch.Tallies[c.Name]
	verdict := t.Verdict(c)
	warn := func(w workload.Warning) { found.warnings = append(slices.Clip(found.warnings), w) }
	switch {
	case d.excused(c):
		warn(d.excuse(c, t.Latest))
	case verdict.Outcome == check.Failed:
		found.failure = &change.Failure{Code: codeCheckFailed, Detail: fmt.Sprintf("check %q failed: %s", c.Name, verdict.Detail)}
	case !soakOver, verdict.Outcome == check.Passed:
	case verdict.Outcome == check.NoData && c.NoData == check.Fail && !d.Undoing():
		found.failure = &change.Failure{Code: codeCheckFailed, Detail: fmt.Sprintf("check %q has no answer, which it counts as a failure: %s", c.Name, verdict.Detail)}
	case verdict.Outcome == check.NoData:
		warn(noData(c, verdict.Detail))
	case d.hurried() && !d.Undoing():
		warn(noData(c, "the soak was made too short for it"))
	case found.wait == nil:
		found.wait = &Wait{Length: d.untilDue(c), WaitingFor: fmt.Sprintf("check %q: %s", c.Name, cmp.Or(t.Latest.Detail, "it has not been read yet"))}
		if !d.facts.Scarce {
			found.wait.Length = min(found.wait.Length, maxPollDelay)
		}
	}
}

func noData(c check.Check, why string) workload.Warning {
	return workload.Warning{Code: check.CodeNoData, Detail: fmt.Sprintf("check %q has proved nothing: %s", c.Name, why)}
}

func (d *decider) excuse(c check.Check, latest check.Reading) workload.Warning {
	said := fmt.Sprintf("check %q was failing before the change (%s)", c.Name, d.Batch.Intent.Checks[c.Name].Detail)
	if latest.Outcome == check.Passed {
		return workload.Warning{Code: "check_recovered", Detail: said + ", and its last reading passed"}
	}
	return workload.Warning{Code: check.CodeFailingBefore, Detail: said + ", so it does not count against it"}
}
