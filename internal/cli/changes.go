package cli

import (
	"errors"
	"net/http"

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
	if err != nil || len(all) > 0 {
		if err == nil {
			s.targets(client.TargetList{Items: all})
		}
		return err
	}
	first, err := client.Decode[client.TargetList](s.amend.ListTargets(s.ctx, &client.ListTargetsParams{Limit: new(int32(1))}))
	if err != nil {
		return err
	} else if first.Warnings != nil {
		return errors.New((*first.Warnings)[0].Detail)
	} else if s.targets(client.TargetList{Items: all}); len(first.Items) == 0 {
		s.note("Amend knows of no target that you may see; amend doctor says what each scope holds.")
	}
	return nil
}

func (p *printer) targets(list client.TargetList) {
	var rows [][]string
	for _, target := range list.Items {
		rows = append(rows, []string{target.Name, target.Kind, target.Ref})
	}
	p.table(list, "NAME KIND REFERENCE", rows)
}

type show struct {
	ID   string `arg:""`
	Wait bool   `help:"Wait until it is done, and exit as its end calls for."`
}

func (c *show) Run(s *session) error {
	if isRollout(c.ID) {
		return (&rolloutShow{ID: c.ID, Wait: c.Wait}).Run(s)
	}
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
	if isRollout(r.ID) {
		return (&rolloutRevert{ID: r.ID, Force: r.Force, paceFlags: paceFlags{changeFlags: r.changeFlags}}).Run(s)
	}
	flags, key := r.over(client.ChangeRequest{}), r.key()
	req := client.RevertRequest{Force: r.Force, Digest: flags.Digest, Reason: flags.Reason, HealthGate: flags.HealthGate, Acknowledge: flags.Acknowledge, Override: flags.Override, Urgent: flags.Urgent}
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
	if isRollout(c.ID) {
		return s.steer(c.ID, client.SteerRolloutParamsActionCancel, c.Reason)
	}
	return s.act(c.NoWait, client.StateCancelled, func() (*http.Response, error) {
		return s.amend.CancelChange(s.ctx, c.ID, nil, client.Note{Reason: c.Reason})
	})
}

func (a *approve) Run(s *session) error {
	if isRollout(a.ID) {
		return s.steer(a.ID, client.SteerRolloutParamsActionApprove, a.Reason)
	}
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
	if isRollout(r.ID) {
		return s.steer(r.ID, client.SteerRolloutParamsActionReject, r.Reason)
	}
	return s.act(true, client.StateRejected, func() (*http.Response, error) {
		return s.amend.RejectChange(s.ctx, r.ID, client.Note{Reason: r.Reason})
	})
}
