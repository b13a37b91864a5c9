package console

import (
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store"
)

// chartedChanges is how many of the newest matching changes the chart counts.
const chartedChanges = 500

// outcomes are the chart's series, from the bottom of a column up.
var outcomes = []struct {
	name, tone string
	states     []change.State
}{
	{"Succeeded", "good", []change.State{change.Succeeded}},
	{"Rolled back or conflict", "warn", []change.State{change.RolledBack, change.Conflict}},
	{"Failed", "bad", []change.State{change.Failed}},
	{"Cancelled or rejected", "quiet", []change.State{change.Cancelled, change.Rejected}},
}

const chartColumns = 36

// A chart counts changes that have ended, in columns of equal time.
type chart struct {
	from    time.Time
	step    time.Duration
	columns [chartColumns][4]int
	totals  [4]int
	tallest int
}

func chartOf(changes []store.Item) (c chart) {
	if changes = slices.DeleteFunc(changes, func(item store.Item) bool { return !item.Change.State.Done() }); len(changes) == 0 {
		return c
	}
	const day = 24 * time.Hour
	newest, oldest := changes[0].At, changes[len(changes)-1].At
	for _, c.step = range []time.Duration{time.Second, 10 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour, day, 7 * day, 30 * day, 365 * day} {
		if c.from = newest.Truncate(c.step).Add(-(chartColumns - 1) * c.step); !oldest.Before(c.from) {
			break
		}
	}
	for _, ended := range changes {
		column, height := &c.columns[min(max(ended.At.Sub(c.from)/c.step, 0), chartColumns-1)], 0
		for i, outcome := range outcomes {
			if slices.Contains(outcome.states, ended.Change.State) {
				column[i]++
				c.totals[i]++
			}
			height += column[i]
		}
		c.tallest = max(c.tallest, height)
	}
	return c
}

func (c chart) start(column int) time.Time { return c.from.Add(time.Duration(column) * c.step) }

// top returns how far down a part of a column begins, in changes.
func (c chart) top(column, outcome int) int {
	top := c.tallest
	for _, n := range c.columns[column][:outcome+1] {
		top -= n
	}
	return top
}
