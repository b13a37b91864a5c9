package check

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"
)

// An Outcome is what one reading comes to, or several.
type Outcome string

// The outcomes. The zero one is that of a check that needs more readings.
const (
	Passed Outcome = "passed"
	Failed Outcome = "failed"
	NoData Outcome = "no_data"
)

// The warnings of a check that has proved nothing.
const (
	CodeNoData        = "check_no_data"
	CodeFailingBefore = "check_failing_before"
)

// A Reading is one answer. Its Detail quotes no reply, since a workload may say anything.
type Reading struct {
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail"`
	// Final is true for a lack of data that no later reading could mend.
	Final bool `json:"final,omitzero"`
}

func reading(outcome Outcome, format string, args ...any) Reading {
	return Reading{Outcome: outcome, Detail: fmt.Sprintf(format, args...)}
}

// Judge reads a reply.
func (h HTTP) Judge(status int, body []byte) Reading {
	switch {
	case status/100 != 2:
		return reading(Failed, "it answered %d", status)
	case !bytes.Contains(body, []byte(h.Contains)):
		return reading(Failed, "it answered %d, without the expected text", status)
	}
	return reading(Passed, "it answered %d", status)
}

// Judge reads the values of a query's series. One that is not a number, as when nothing is divided by nothing, is no data.
func (p Prometheus) Judge(values []float64) Reading {
	if values = slices.DeleteFunc(slices.Clone(values), math.IsNaN); len(values) == 0 {
		return reading(NoData, "the query gave no number")
	}
	worst := slices.Max(values)
	if p.Max == nil || p.Min != nil && worst <= *p.Max {
		worst = slices.Min(values)
	}
	if p.Max != nil && worst > *p.Max || p.Min != nil && worst < *p.Min {
		return reading(Failed, "the query gave %.4g, and must be %s", worst, p.bounds())
	}
	return reading(Passed, "the query gave %.4g", worst)
}

// Judge reads the counts of all requests and of those that were answered with a 5xx.
// Up to own of them are Amend's, which can neither make up the number nor thin out the errors.
func (e ErrorRate) Judge(requests, failed, own float64) Reading {
	if requests < float64(e.MinRequests) {
		return reading(NoData, "there were %.0f requests, and %d are needed", requests, e.MinRequests)
	} else if failed/requests > *e.Max {
		return reading(Failed, "%.0f of %.0f requests were answered with a 5xx, which is over %s", failed, requests, percent(*e.Max))
	} else if others := requests - own; others < float64(e.MinRequests) || failed/others > *e.Max {
		return reading(NoData, "there were %.0f requests, but up to %.0f were Amend's own, and the rest are too few to tell", requests, own)
	}
	return reading(Passed, "%.0f of %.0f requests were answered with a 5xx", failed, requests)
}

// A Tally is the record of one check's readings, and is stored under its JSON names.
type Tally struct {
	// Recent are the latest outcomes that count, oldest first.
	Recent []Outcome `json:"recent,omitempty"`
	Latest Reading   `json:"latest"`
	At     time.Time `json:"at"`
	// Taken counts all the readings, and Ripe those from after the check's window.
	Taken int `json:"taken"`
	Ripe  int `json:"ripe,omitzero"`
	// Unsettled counts the latest ones in a row that have not made two passes.
	Unsettled int `json:"unsettled,omitzero"`
}

// Note returns the tally with a reading that does not count.
func (t Tally) Note(r Reading, at time.Time) Tally {
	t.Latest, t.At, t.Taken = r, at, t.Taken+1
	return t
}

// Count returns the tally with a reading that does. It is ripe if it speaks of the change alone.
func (t Tally) Count(c Check, r Reading, at time.Time, ripe bool) Tally {
	t = t.Note(r, at)
	t.Recent = append(slices.Clone(t.Recent[max(len(t.Recent)-max(2*c.Failures-2, 1), 0):]), r.Outcome)
	if t.Unsettled++; t.endsWith(Passed, 2) || !ripe {
		t.Unsettled = 0
	}
	if ripe {
		t.Ripe++
	}
	return t
}

func (t Tally) endsWith(outcome Outcome, n int) bool {
	return len(t.Recent) >= n && !slices.ContainsFunc(t.Recent[len(t.Recent)-n:], func(o Outcome) bool { return o != outcome })
}

// Verdict returns what the readings so far come to, if that is known.
func (t Tally) Verdict(c Check) Reading {
	failures := 0
	for _, outcome := range t.Recent {
		if outcome == Failed {
			failures++
		}
	}
	switch {
	case failures >= c.Failures && t.Latest.Outcome == Failed:
		return reading(Failed, "%s (%d of its last %d readings failed)", t.Latest.Detail, failures, len(t.Recent))
	case t.Latest.Final:
		return t.Latest
	case t.Ripe == 0:
	case t.endsWith(Passed, 2), t.endsWith(NoData, c.Failures):
		return t.Latest
	case t.Unsettled >= 4*c.Failures:
		return reading(NoData, "its last %d readings never passed twice running", t.Unsettled)
	}
	return Reading{}
}
