package change

import (
	"testing"
	"time"

	"github.com/amend/amend/internal/workload"
)

func TestUndoTakesTheLatestChangeThatIsInPlace(t *testing.T) {
	key := func(name string) workload.Key { return workload.Key{Kind: workload.KindEnv, Name: name} }
	made := func(id string, state State, reverts string, names ...string) *Change {
		c := &Change{ID: id, State: state, Request: Request{Reverts: reverts}, Outcome: Outcome{Applied: state == Succeeded || state == Verifying}}
		for _, name := range append(names, "A") {
			c.Operations, c.Edits = append(c.Operations, workload.Operation{Key: key(name)}), append(c.Edits, workload.Edit{Key: key(name)})
		}
		return c
	}
	with := func(c *Change, edit func(*Change)) *Change { edit(c); return c }
	undone := func(c *Change) { c.UndoneAt = new(time.Now()) }
	old, last := made("old", Succeeded, ""), made("last", Succeeded, "")
	for name, tt := range map[string]struct {
		outside          string
		history          []*Change
		want, busy, said string
	}{
		"the latest":                 {history: []*Change{last, old}, want: "last"},
		"one that is being watched":  {history: []*Change{made("bad", Verifying, ""), last}, want: "bad"},
		"not one that waits":         {history: []*Change{made("next", Queued, ""), last}, want: "last", said: "later_change"},
		"not one that rolled back":   {history: []*Change{made("bad", RolledBack, ""), last}, want: "last", said: "later_rollback"},
		"further back after an undo": {history: []*Change{made("r", Succeeded, "last"), last, old}, want: "old"},
		"one whose undo was undone":  {history: []*Change{made("rr", Succeeded, "r"), made("r", Succeeded, "last"), last, old}, want: "last"},
		"none during an undo":        {history: []*Change{made("r", Queued, "last"), last, old}, busy: "r"},
		"none during a rollback":     {history: []*Change{with(made("bad", Verifying, ""), func(c *Change) { c.Target.Undoing = true }), last}, busy: "bad"},
		"not a trial's":              {history: []*Change{with(made("t", Succeeded, ""), func(c *Change) { c.Labels = map[string]string{"source": "doctor"} }), last}, want: "last"},
		"not one replaced outside":   {outside: "A", history: []*Change{with(made("c", Succeeded, ""), undone), old}, want: "old", said: "later_outside_edit"},
		"one partly replaced":        {outside: "A", history: []*Change{with(made("c", Succeeded, "", "B"), undone), old}, want: "c", said: "later_outside_edit"},
	} {
		var u Undo
		if tt.outside != "" {
			u.AddDrift(Drift{Edits: []workload.Edit{{Key: key(tt.outside)}}})
		}
		for i := 0; i < len(tt.history) && !u.Ended(); i++ {
			u.AddChange(tt.history[i])
		}
		var got, busy, said string
		if u.Change != nil {
			got = u.Change.ID
		} else if u.Busy != nil {
			busy = u.Busy.ID
		}
		for _, w := range u.Passed {
			said += w.Code
		}
		if got != tt.want || busy != tt.busy || said != tt.said {
			t.Errorf("%s: it takes %q, waits for %q, and says %q", name, got, busy, said)
		}
	}
}
