package console

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
)

// chartedChanges is how many of the newest matching changes the chart counts.
const chartedChanges = 1000

// outside is the state by which the filter asks for outside edits alone.
const outside change.State = "outside"

var (
	filters = []string{"q", "target", "name", "actor", "state", "label", "since", "until"}
	states  = []change.State{change.Succeeded, change.RolledBack, change.Failed, change.Conflict, change.Cancelled, change.Rejected,
		change.AwaitingApproval, change.Scheduled, change.Queued, change.Applying, change.Verifying, outside}
)

// filtered returns a path with the filters of this page, and more pairs of name and value.
func (v *visit) filtered(path string, more ...string) string {
	for _, name := range filters {
		more = append(more, name, v.field(name))
	}
	return link(path, more...)
}

func (v *visit) search() (search service.HistorySearch, err error) {
	search.Target, search.ChangeQuery = v.field("target"), store.ChangeQuery{Text: v.field("q"), Name: v.field("name"), Actor: v.field("actor"), State: change.State(v.field("state")), Limit: pageSize}
	if search.State == outside {
		search.State, search.Type = "", store.TypeOutsideEdit
	}
	if v.field("label") != "" {
		search.Labels = []string{v.field("label")}
	}
	var untilErr error
	search.Since, err = parseTime(v.field("since"))
	search.Until, untilErr = parseTime(v.field("until"))
	return search, cmp.Or(err, untilErr)
}

// A history is one page of it.
type history struct {
	page    []store.Item
	next    string
	chart   chart
	problem string
}

func (v *visit) history() error {
	h, err := v.readHistory()
	if refusal, ok := errors.AsType[*service.Error](err); ok { // a filter is wrong, and the form keeps them all
		return v.render(v.Explain(v.ctx, err).Status, historyPage(v, history{problem: refusal.Detail}))
	} else if err != nil {
		return err
	}
	return v.render(http.StatusOK, historyPage(v, h))
}

func (v *visit) readHistory() (h history, _ error) {
	search, err := v.search()
	if err != nil {
		return h, err
	}
	search.From.ID = v.field("before")
	if search.From.At, err = parseTime(v.field("before-time")); err != nil {
		return h, err
	}
	page, next, err := v.Service.History(v.ctx, v.by, search)
	if h.page = page; err != nil {
		return h, err
	} else if next != nil {
		h.next = v.filtered("/history", "before", next.ID, "before-time", next.At.UTC().Format(time.RFC3339Nano))
	}
	if search.Limit = chartedChanges; search.Type == "" {
		changes, _, err := v.Service.List(v.ctx, v.by, service.Search{Target: search.Target, ChangeQuery: search.ChangeQuery})
		h.chart = chartOf(changes)
		return h, err
	}
	return h, nil
}

func (v *visit) export() error {
	search, err := v.search()
	if err != nil {
		return err
	}
	return v.Export(v.ctx, v.w, v.by, search, v.field("format") != "jsonl")
}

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

func chartOf(changes []*change.Change) (c chart) {
	if changes = slices.DeleteFunc(changes, func(c *change.Change) bool { return !c.State.Done() }); len(changes) == 0 {
		return c
	}
	const day = 24 * time.Hour
	newest, oldest := changes[0].CreatedAt, changes[len(changes)-1].CreatedAt
	for _, c.step = range []time.Duration{time.Second, 10 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour, day, 7 * day, 30 * day, 365 * day} {
		if c.from = newest.Truncate(c.step).Add(-(chartColumns - 1) * c.step); !oldest.Before(c.from) {
			break
		}
	}
	for _, ended := range changes {
		column, height := &c.columns[min(max(ended.CreatedAt.Sub(c.from)/c.step, 0), chartColumns-1)], 0
		for i, outcome := range outcomes {
			if slices.Contains(outcome.states, ended.State) {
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
