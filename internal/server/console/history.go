package console

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
)

// outside is the state by which the filter asks for outside edits alone.
const outside change.State = "outside"

var (
	untimedFilters = []string{"q", "target", "name", "actor", "state", "label"}
	filters        = append([]string{"since", "until", "last"}, untimedFilters...)
	states         = []change.State{change.Succeeded, change.RolledBack, change.Failed, change.Conflict, change.Cancelled, change.Rejected,
		change.AwaitingApproval, change.Scheduled, change.Queued, change.Applying, change.Verifying, outside}
	spans = [][2]string{{"", "Any time"}, {"15m", "Last 15 minutes"}, {"1h", "Last hour"}, {"24h", "Last day"}, {"168h", "Last week"}}
)

// keeping returns a path with some fields of this page, and more pairs of name and value.
func (v *visit) keeping(path string, fields []string, more ...string) string {
	for _, name := range fields {
		more = append(more, name, v.field(name))
	}
	return link(path, more...)
}

func (v *visit) search(f faults) (search service.HistorySearch) {
	search.Target, search.ChangeQuery = v.field("target"), store.ChangeQuery{Text: v.field("q"), Name: v.field("name"), Actor: v.field("actor"), State: change.State(v.field("state")), Limit: pageSize}
	if search.State == outside {
		search.State, search.Type = "", store.TypeOutsideEdit
	}
	if v.field("label") != "" {
		search.Labels = []string{v.field("label")}
	}
	for field, into := range map[string]*time.Time{"since": &search.Since, "until": &search.Until} {
		var err error
		if *into, err = parseTime(v.field(field)); err != nil {
			f[field] = err.Error()
		}
	}
	if span, err := time.ParseDuration(v.field("last")); err == nil && search.Since.IsZero() && search.Until.IsZero() {
		search.Since = time.Now().Add(-span)
	}
	return search
}

// A history is one page of it.
type history struct {
	page         []store.Item
	newer, older string
	chart        chart
	faults       faults
}

func (v *visit) history() error {
	h := history{faults: faults{}}
	var err error
	if search := v.search(h.faults); len(h.faults) == 0 {
		err = v.readHistory(&h, search)
	}
	if refusal, ok := errors.AsType[*service.Error](err); ok { // no other filter can be refused
		h.faults["target"] = refusal.Detail
	} else if err != nil {
		return err
	}
	return v.show(historyPage(v, h))
}

// readHistory pages by the field "from". It has the start of each page so far, and so also the way back.
func (v *visit) readHistory(h *history, search service.HistorySearch) error {
	whole, starts := search, v.r.Form["from"]
	paged := func(starts ...string) string {
		address, _ := url.Parse(v.keeping("/history", filters)) // link has made it
		address.RawQuery = strings.Trim(address.RawQuery+"&"+url.Values{"from": starts}.Encode(), "&")
		return address.String()
	}
	if len(starts) > 0 {
		micros, id, _ := strings.Cut(starts[len(starts)-1], "-")
		at, _ := strconv.ParseInt(micros, 10, 64) // one that has been altered finds nothing
		search.From, h.newer = store.Bookmark{At: time.UnixMicro(at), ID: id}, paged(starts[:len(starts)-1]...)
	}
	page, next, err := v.Service.History(v.ctx, v.by, search)
	if h.page = page; next != nil {
		const mostStarts = 100
		h.older = paged(append(starts[max(len(starts)-mostStarts, 0):], strconv.FormatInt(next.At.UnixMicro(), 10)+"-"+next.ID)...)
	}
	if err == nil && whole.Type == "" && !v.polling() {
		whole.Type, whole.Limit = store.TypeChange, chartedChanges
		page, _, err = v.Service.History(v.ctx, v.by, whole)
		h.chart = chartOf(page)
	}
	return err
}

func (v *visit) exportHistory() error {
	f := faults{}
	if search := v.search(f); len(f) == 0 {
		return v.Export(v.ctx, v.w, v.by, search, v.field("format") != "jsonl")
	}
	return v.redirect(v.keeping("/history", filters))
}

func (v *visit) outsideEdit() error {
	id, _ := strconv.ParseInt(v.id(), 10, 64) // no edit has the id 0
	d, err := v.Service.Drift(v.ctx, v.by, id)
	if err != nil {
		return err
	}
	return v.show(outsideEditPage(v, d))
}
