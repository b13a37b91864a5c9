package store

import (
	"cmp"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

func acceptedEvent(c *change.Change, values *sealer) change.Event {
	e := c.Event(change.EventAccepted).By(c.Actor, c.Reason)
	e.Urgent, e.NotBefore = c.Urgent, c.NotBefore
	e.Time, e.State, e.Reverts, e.Override, e.Labels, e.RolloutID = c.CreatedAt, c.State, c.Reverts, c.Override, c.Labels, c.Rollout
	for _, op := range c.Operations {
		e.Operations = append(e.Operations, change.EventEdit{Key: op.Key, After: values.logged(op.Set)})
	}
	return e
}

func finishedEvent(c *change.Change, values *sealer) change.Event {
	e := c.Event(change.EventFinished).By(c.Actor, "")
	e.Time, e.State, e.Applied, e.Revision, e.Error, e.Diff = *c.FinishedAt, c.State, &c.Applied, c.Revision, c.Error, values.diff(c.Edits)
	e.ExpiresAt = c.Expiry(e.Time) // as it was then, since the log is verified against this
	return e
}

// endEvents ends with the change's last event, where its timeline stops.
func endEvents(c *change.Change, values *sealer) []change.Event {
	finished := finishedEvent(c, values)
	if !c.ExpiryFailed() {
		return []change.Event{finished}
	}
	failed := c.Event(change.EventExpiryFailed)
	failed.Reverts, failed.Error = c.Reverts, cmp.Or(c.Error, &change.Failure{Code: workload.CodeExpectFailed, Detail: "some of it had been set again since, and was left as it is"})
	return []change.Event{failed, finished}
}

func driftedEvent(d change.Drift, values *sealer) change.Event {
	e := d.Target.Event(change.EventDrifted)
	if e.Time, e.Applied, e.Undoes, e.Diff = d.SeenAt.UTC(), new(true), d.Undoes, values.diff(d.Edits); d.By != "" {
		e.Actor = new(change.Outsider(d.By))
	}
	return e
}

// logged returns what stands for a setting in the log. Of a secret that is nothing by which two could be compared.
func (s *sealer) logged(setting *workload.Setting) *change.ValueRef {
	if setting != nil && setting.Secret != nil {
		return &change.ValueRef{}
	}
	return s.ref(setting)
}

func (s *sealer) diff(edits []workload.Edit) (diff []change.EventEdit) {
	for _, edit := range edits {
		diff = append(diff, change.EventEdit{Key: edit.Key, Before: s.logged(edit.Old()), After: s.logged(edit.After)})
	}
	return diff
}
