package cli

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/amend/amend/client"
)

type targets struct {
	Search string `arg:"" optional:"" help:"A part of the reference."`
}

func (s *session) allTargets(search string) ([]client.Target, error) {
	all := []client.Target{}
	for params := (client.ListTargetsParams{Q: search, Limit: new(int32(1000))}); ; {
		page, err := client.Decode[client.TargetList](s.amend.ListTargets(s.ctx, &params))
		if err != nil {
			return nil, err
		}
		if all, params.Cursor = append(all, page.Items...), page.NextCursor; params.Cursor == "" {
			return all, nil
		}
	}
}

func (t *targets) Run(s *session) error {
	all, err := s.allTargets(t.Search)
	if err == nil {
		s.targets(client.TargetList{Items: all})
	}
	return err
}

func (p *printer) targets(list client.TargetList) {
	var rows [][]string
	for _, target := range list.Items {
		rows = append(rows, []string{target.Name, target.Kind, target.Ref})
	}
	p.table(list, "NAME KIND REFERENCE", rows)
}

// A moment is a time, a date, or how long ago.
type moment struct{ at *time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	if ago, err := time.ParseDuration(string(text)); err == nil {
		m.at = new(time.Now().Add(-ago))
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, string(text), time.Local); err == nil {
			m.at = &t
			return nil
		}
	}
	return inputErrorf("give how long ago (90m), a date (2026-01-31) or a time (2026-01-31T09:00:00Z)")
}

type history struct {
	Target string                          `arg:"" optional:"" help:"A target, or a pattern with *."`
	Search string                          `short:"q" help:"Words that must all be in the reason."`
	Label  []string                        `placeholder:"NAME=VALUE" sep:"none"`
	Export *client.ListChangesParamsFormat `enum:"csv,jsonl" help:"Write every result, as csv or jsonl."`
	Name   string                          `help:"Only changes to this variable or probe."`
	Actor  string                          `help:"Only this caller's."`
	State  *client.State                   `help:"Only those in this state."`
	Since  moment                          `help:"From this time, date, or how long ago."`
	Until  moment                          `help:"Before this."`
	Limit  int                             `short:"n" default:"20" help:"The most to show."`
}

func (h *history) Run(s *session) error {
	params := client.ListChangesParams{Target: h.Target, Name: h.Name, Actor: h.Actor, State: h.State, Since: h.Since.at, Until: h.Until.at,
		Q: h.Search, Label: h.Label, Format: h.Export}
	if h.Export != nil {
		return s.export(&params)
	}
	all, rows := client.ChangeList{Items: []client.Change{}}, [][]string(nil)
	for len(all.Items) < h.Limit {
		params.Limit = new(int32(min(h.Limit-len(all.Items), 1000)))
		page, err := client.Decode[client.ChangeList](s.amend.ListChanges(s.ctx, &params))
		if err != nil {
			return err
		}
		if all.Items, params.Cursor = append(all.Items, page.Items...), page.NextCursor; params.Cursor == "" {
			break
		}
	}
	for _, c := range all.Items {
		var names []string
		for _, op := range c.Operations {
			names = append(names, cmp.Or(op.Name, string(op.Probe), string(op.Op)))
		}
		if len(names) > 3 {
			names = append(names[:3], "…")
		}
		rows = append(rows, []string{c.ID, when(c.CreatedAt), c.Target.Name, string(c.State), c.Actor.Title(), strings.Join(names, ","), c.Reason})
	}
	s.table(all, "CHANGE TIME TARGET STATE BY NAMES REASON", rows)
	return nil
}

type show struct {
	ID   string `arg:""`
	Wait bool   `help:"Wait until it is done, and exit as its end calls for."`
}

func (c *show) Run(s *session) error {
	change, err := client.Decode[client.Change](s.amend.GetChange(s.ctx, c.ID, nil))
	if err != nil {
		return err
	}
	if !s.json {
		s.line("", "%s by %s at %s", change.Target.Ref, change.Actor.Title(), when(change.CreatedAt))
		for _, field := range [][2]string{{"reason", change.Reason}, {"reverts", change.Reverts}, {"commit", change.Actor.Commit}, {"run", change.Actor.RunURL}} {
			if field[1] != "" {
				s.line("", "%s: %s", field[0], field[1])
			}
		}
		if change.UndoneAt != nil {
			s.line(yellow, "An outside edit undid it at %s. To make it again: amend reapply %s", when(*change.UndoneAt), change.ID)
		}
		steps, err := client.Decode[client.EventList](s.amend.GetTimeline(s.ctx, c.ID))
		if err != nil {
			return err
		}
		for _, step := range steps.Items {
			s.event(step)
		}
		if change.Override {
			s.line(red, "It used the emergency override.")
		}
	}
	if c.Wait {
		return s.follow(change, false, client.StateSucceeded)
	}
	s.change(change)
	return nil
}

// act repeats a call while the server is unavailable, and follows the change that it answers with.
func (s *session) act(noWait bool, hoped client.State, call func() (*http.Response, error)) error {
	c, err := client.Retry[client.Change](s.ctx, call)
	if err != nil {
		return err
	}
	return s.follow(c, noWait, hoped)
}

type revert struct {
	ID    string `arg:""`
	Force bool   `help:"Restore the old values even where they have changed again since."`
	changeFlags
}

func (r *revert) Run(s *session) error {
	flags, key := r.over(client.ChangeRequest{}), r.key()
	req := client.RevertRequest{Force: r.Force, Reason: flags.Reason, HealthGate: flags.HealthGate, Acknowledge: flags.Acknowledge, Override: flags.Override, Urgent: flags.Urgent}
	if r.DryRun {
		return s.plan(s.amend.PlanRevert(s.ctx, r.ID, req))
	}
	return s.act(r.NoWait, client.StateSucceeded, func() (*http.Response, error) {
		return s.amend.RevertChange(s.ctx, r.ID, &client.RevertChangeParams{IdempotencyKey: key}, req)
	})
}

type decision struct {
	ID     string `arg:""`
	Reason string `short:"m" help:"Why, for the history."`
	NoWait bool   `help:"Do not wait for the change to end."`
}

type (
	cancel  struct{ decision }
	approve struct{ decision }
	reject  struct{ decision }
)

func (c *cancel) Run(s *session) error {
	return s.act(c.NoWait, client.StateCancelled, func() (*http.Response, error) {
		return s.amend.CancelChange(s.ctx, c.ID, nil, client.Note{Reason: c.Reason})
	})
}

func (a *approve) Run(s *session) error {
	seen, err := client.Decode[client.Change](s.amend.GetChange(s.ctx, a.ID, nil))
	if err != nil {
		return err
	} else if !s.json {
		s.line("", "Approving, on %s by %s:", seen.Target.Ref, seen.Actor.Title())
		s.diff(seen.Diff)
		s.advice(seen.Warnings, nil)
	}
	c, err := client.Retry[client.Change](s.ctx, func() (*http.Response, error) {
		return s.amend.ApproveChange(s.ctx, a.ID, nil, client.Note{Reason: a.Reason})
	})
	if err != nil {
		return err
	}
	return s.follow(c, a.NoWait || c.State == client.StateAwaitingApproval || isAhead(c.NotBefore), client.StateSucceeded)
}

func (r *reject) Run(s *session) error {
	return s.act(true, client.StateRejected, func() (*http.Response, error) {
		return s.amend.RejectChange(s.ctx, r.ID, client.Note{Reason: r.Reason})
	})
}
