package batch

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/remote"
)

// This file learns how the workload is before a write. Afterwards that could not be told.

const (
	// baselinePatience is how long a write is put off to learn the health before it.
	baselinePatience = 10 * time.Second
	// wakePatience is how long a write is put off for a workload that fails a check only because it is starting.
	wakePatience = 30 * time.Second
	// maxBaselineAge is how long a check's reading stands for the time before a write.
	maxBaselineAge = time.Minute
)

// baseline returns the target's health before the members' write, or what to do first.
func (d *decider) baseline() (_ remote.Health, first Action) {
	health, presumed := d.facts.Baseline, remote.Health{Status: remote.Healthy}
	switch {
	case !d.members[0].Gate.Enabled || d.live.Shared:
		return presumed, nil
	case d.live.InPlace && d.Batch != nil: // what answers now may have the earlier try's values
		return d.Batch.Intent.before(), nil
	case d.live.InPlace && !d.asideKeptAnyway():
		return d.Aside[len(d.Aside)-1].Batch.Intent.before(), nil
	case health == nil && d.live.CameUp && d.facts.Scarce: // if it has failed since, the cost is a rollback that does not help
		return presumed, nil
	case health == nil:
		return presumed, ReadBaseline{}
	case health.Err != nil && !d.doesWithout(health.Err):
		return presumed, d.writeBlocked(health.Err)
	case d.readTooOld(health.At):
		return presumed, Read{}
	case d.live.InPlace:
		return d.settled(health.Value)
	}
	return health.Value, nil
}

// before returns the health that the write was made over.
func (i Intent) before() remote.Health {
	h := remote.Health{Status: remote.Healthy, Broken: i.WasUnhealthy, Unreachable: i.WasUnreachable}
	if i.WasUnready {
		h.Status = remote.Degraded
	}
	return h
}

// pressed reports whether the members are not to wait for the workload to settle.
func (d *decider) pressed() bool {
	return slices.ContainsFunc(d.members, func(m *change.Change) bool { return m.Urgent || m.Recovers })
}

// readTooOld reports whether an answer took so long that the target is to be read again before it is written.
func (d *decider) readTooOld(answered time.Time) bool {
	return !d.live.ReadsAgain() && answered.Sub(d.facts.Read.Began) > rereadAfter
}

// wasBroken reports whether there is evidence that the target is broken. What a change that is set aside may have done is none, since that can be undone.
func (d *decider) wasBroken(before remote.Health) bool {
	return d.asideKeptAnyway() && (before.Broken || d.BrokenAt != "" && d.BrokenAt == d.live.Version)
}

// doesWithout reports whether the write is to go ahead although the health before it cannot be read. A site would then be blamed for being out of reach.
func (d *decider) doesWithout(err *remote.Error) bool {
	return !d.live.InPlace && err.Retryable() && !isDenial(err) && err.Code != remote.CodeStale && !d.Blocked.Since.IsZero() && d.since(d.Blocked.Since) >= baselinePatience
}

// checksBefore returns what each check says before the members' write, or what to do first. One is Failed, and so excuses
// the change, only if it has failed as often running as would fail the change. What an unproved write may have done is no excuse.
func (d *decider) checksBefore(before remote.Health) (_ map[string]check.Reading, first Action) {
	switch {
	case len(d.facts.Checks) == 0 || !d.members[0].Gate.Enabled || d.live.Shared || before.Status == remote.Stopped:
		return nil, nil
	case d.Batch != nil:
		return d.Batch.Intent.Checks, nil
	case !d.asideKeptAnyway():
		return d.Aside[len(d.Aside)-1].Batch.Intent.Checks, nil
	}
	d.beginBefore()
	unsure := func(c check.Check) bool { return d.unsureOf(c, before) != nil }
	due := slices.DeleteFunc(slices.Clone(d.facts.Checks), func(c check.Check) bool { return !unsure(c) || d.unsureOf(c, before).Length > 0 })
	if asked := d.facts.Readings; asked != nil {
		if d.tallyBefore(asked, before); d.readTooOld(asked.At) && !slices.ContainsFunc(d.facts.Checks, unsure) {
			return nil, Read{}
		}
	} else if len(due) > 0 {
		return nil, Ask{Checks: due}
	}
	readings := map[string]check.Reading{}
	for _, c := range d.facts.Checks {
		t := d.Before.Tallies[c.Name]
		if wait := d.unsureOf(c, before); wait != nil {
			return nil, *wait
		} else if readings[c.Name] = t.Latest; t.Latest.Outcome == check.Failed && !d.failsForGood(c, before) {
			readings[c.Name] = check.Reading{Outcome: check.NoData, Detail: t.Latest.Detail}
		}
	}
	return readings, nil
}

// beginBefore forgets what is no longer known to be so.
func (d *decider) beginBefore() {
	if d.Before.Version != d.live.Version || d.since(d.Before.At) > maxBaselineAge {
		d.Before = Before{Version: d.live.Version, Since: d.facts.Now, At: d.facts.Now}
	}
}

func (d *decider) tallyBefore(asked *Answer[map[string]check.Reading], before remote.Health) {
	if !before.Waking() && d.MayServeUntil.After(asked.At) { // what replaces it has come up
		d.MayServeUntil = asked.At
	}
	tallies := map[string]check.Tally{}
	maps.Copy(tallies, d.Before.Tallies)
	for _, c := range d.facts.Checks {
		r, ok := asked.Value[c.Name]
		if !ok {
			continue
		} else if tallies[c.Name].Latest.Outcome != r.Outcome {
			d.logReading(c, r, true)
		}
		if before.Waking() && d.lingers(c) > 0 && asked.At.After(d.UndoneAt) { // what was undone serves until this is up
			d.UndoneAt = asked.At
		}
		if before.Waking() || d.lingers(c) > 0 {
			tallies[c.Name] = tallies[c.Name].Note(r, asked.At)
		} else {
			tallies[c.Name] = tallies[c.Name].Count(c, r, asked.At, true)
		}
	}
	d.Before.Tallies, d.Before.At = tallies, asked.At
}

// lingers returns for how much longer a check may tell of a change that has been undone, or of a restart.
func (d *decider) lingers(c check.Check) time.Duration {
	window := c.Window
	if d.live.InPlace && window > 0 {
		window += d.limits.RestartTime
	}
	ago := d.since(d.UndoneAt)
	if window > 0 { // a request tells only of now
		ago = min(ago, d.since(d.MayServeUntil))
	}
	return max(window-min(ago, window), d.restartLeft())
}

func (d *decider) failsForGood(c check.Check, before remote.Health) bool {
	t := d.Before.Tallies[c.Name]
	return t.Verdict(c).Outcome == check.Failed || before.Broken && len(t.Recent) > 0
}

// unsureOf returns the wait for a check's next reading, or nil if no other is needed before the write.
// Readings that could excuse a change are as far apart as those that could fail it, so that a blip does neither.
func (d *decider) unsureOf(c check.Check, before remote.Health) *Wait {
	t := d.Before.Tallies[c.Name]
	gap, why := min(c.Interval, maxBaselineAge/2), "to see whether it is failing already"
	switch {
	case t.Taken == 0:
		gap = 0
	case t.Latest.Outcome != check.Failed || d.failsForGood(c, before):
		return nil
	case d.pressed() && (d.lingers(c) > 0 || before.Waking()), before.Waking() && d.since(d.Before.Since) > wakePatience:
		return nil
	case d.lingers(c) > 0:
		gap, why = min(c.Interval, d.lingers(c), maxSparingDelay), "which may still tell of an earlier write"
	case d.pressed() || before.Waking() || d.since(d.members[0].ReadyAt) > d.limits.WriteTimeout/2:
		gap = min(gap, settleTime)
	}
	return &Wait{Length: gap - min(d.since(t.At), gap), WaitingFor: fmt.Sprintf("check %q, %s", c.Name, why)}
}
