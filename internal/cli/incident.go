package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"golang.org/x/term"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/files/textfile"
)

// This file has the commands for when something has just broken.

type status struct {
	Target string `arg:"" predictor:"target"`
}

func (c *status) Run(s *session) error {
	s.working("asking the platform")
	health, err := client.Decode[client.TargetHealth](s.amend.GetTargetHealth(s.ctx, c.Target)) // its read also records any outside edit
	if err != nil {
		return err
	}
	items, _, err := s.history(client.ListHistoryParams{Target: c.Target}, 8)
	if err != nil {
		return err
	}
	pending, _, err := s.history(client.ListHistoryParams{Target: c.Target, Pending: true}, 20)
	if err != nil {
		return err
	}
	overall, err := client.Decode[client.Status](s.amend.GetStatus(s.ctx))
	if err != nil {
		return err
	}
	live, readErr := client.Decode[client.LiveTarget](s.amend.GetTarget(s.ctx, c.Target, nil))
	paused := overall.Paused || readErr == nil && live.Paused // the health says why it cannot be read
	reply := struct {
		Health  *client.TargetHealth `json:"health"`
		Paused  bool                 `json:"paused"`
		Pending []client.HistoryItem `json:"pending"`
		History []client.HistoryItem `json:"history"`
	}{health, paused, append([]client.HistoryItem{}, pending...), append([]client.HistoryItem{}, items...)}
	if !s.json {
		s.line(cmp.Or(map[string]string{"healthy": green, "unhealthy": red}[health.State], yellow), "%s is %s: %s", c.Target, strings.ReplaceAll(health.State, "_", " "), health.Detail)
		if paused {
			s.line(yellow, "Writing to it is paused; see amend resume.")
		}
		s.underWay(pending)
	}
	s.items(reply, items)
	return nil
}

func (p *printer) underWay(items []client.HistoryItem) {
	idle := true
	for _, item := range items {
		if c := item.Change; c != nil && !c.Done {
			idle = false
			p.line(yellow, "%s", strings.TrimSuffix(fmt.Sprintf("%s is %s, waiting for %s", c.ID, c.State, c.WaitingFor), ", waiting for "))
		} else if c != nil && c.ExpiresAt != nil {
			p.line(yellow, "%s will be reverted at %s", c.ID, when(*c.ExpiresAt))
		} else if r := item.Rollout; r != nil && !r.Done {
			idle = false
			p.line(yellow, "%s, which includes it, is %s", r.ID, r.State)
		}
	}
	if idle {
		p.line("", "Nothing is under way.")
	}
}

type undo struct {
	Target string `arg:"" predictor:"target"`
	Yes    bool   `short:"y" help:"Do not ask first."`
	changeFlags
}

func (u *undo) Run(s *session) error {
	if _, err := s.read(listFlags{Target: u.Target}); err != nil { // the read records any outside edit
		return err
	}
	found, err := client.Decode[client.Undo](s.amend.GetUndo(s.ctx, u.Target))
	if err != nil {
		return err
	}
	for _, w := range found.Warnings {
		s.note("Note: %s.", w.Detail)
	}
	c := found.Change
	if u.Reason = cmp.Or(u.Reason, "Undo of "+c.ID); !s.json {
		s.line("", "%s", strings.TrimSuffix(fmt.Sprintf("Undoing %s, made by %s at %s: %s", c.ID, c.Actor.Title(), when(*cmp.Or(c.FinishedAt, &c.CreatedAt)), c.Reason), ": "))
	}
	if !c.Done {
		return u.cancel(s, c)
	} else if !u.DryRun && u.asks() {
		plan, err := client.Decode[client.Plan](s.amend.PlanRevert(s.ctx, c.ID, client.RevertRequest{Reason: u.Reason, Override: u.Override, Urgent: u.Now}))
		if err != nil {
			return err
		} else if s.diff(plan.Diff); !s.confirms("Revert it?") {
			return exit(exitStopped)
		}
		u.Plan = cmp.Or(u.Plan, plan.Digest)
	}
	return (&revert{ID: c.ID, changeFlags: u.changeFlags}).Run(s)
}

func (u *undo) asks() bool { return !u.Yes && isInteractive() }

// cancel undoes a change that has not ended.
func (u *undo) cancel(s *session, c client.Change) error {
	if s.note("It is still %s, so cancelling it rolls it back.", c.State); u.DryRun {
		return s.said(c, nil, "Nothing was written.")
	} else if u.asks() {
		if s.diff(c.Diff); !s.confirms("Cancel it?") {
			return exit(exitStopped)
		}
	}
	return (&cancel{decision{ID: c.ID, Reason: u.Reason, NoWait: u.NoWait}}).Run(s)
}

func (s *session) confirms(question string) bool {
	yes := slices.Contains([]string{"y", "yes"}, strings.ToLower(s.ask(question+" [y/N] ")))
	if !yes {
		s.note("Nothing was written.")
	}
	return yes
}

func isInteractive() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// ask returns the line that the person types, or "" if they stop the command.
func (s *session) ask(question string) string {
	s.progress("")
	fmt.Fprint(os.Stderr, printable(question))
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		typed <- strings.TrimSpace(line)
	}()
	select {
	case line := <-typed:
		return line
	case <-s.ctx.Done():
		return ""
	}
}

// pause is also resume.
type pause struct {
	Target string `arg:"" optional:"" predictor:"target"`
	All    bool   `help:"Every target."`
	Reason string `short:"m" help:"Why, for the history."`
}

func (p *pause) Run(s *session, command *kong.Context) error {
	if (p.Target != "") == p.All {
		return inputErrorf("name a target, or give --all")
	}
	all, one, did := s.amend.PauseAll, s.amend.PauseTarget, "is paused. Changes are still accepted, but nothing is written, not even a rollback."
	if command.Selected().Name == "resume" {
		all, one, did = s.amend.ResumeAll, s.amend.ResumeTarget, "is resumed."
	}
	if p.All {
		reply, err := client.Decode[client.Status](all(s.ctx, client.Note{Reason: p.Reason}))
		return s.said(reply, err, "Writing to all targets "+did)
	}
	reply, err := client.Decode[client.Target](one(s.ctx, p.Target, client.Note{Reason: p.Reason}))
	return s.said(reply, err, "Writing to "+p.Target+" "+did)
}

type abandon struct {
	Target string `arg:"" predictor:"target"`
	Reason string `short:"m" help:"Why, for the history."`
}

func (a *abandon) Run(s *session) error {
	ended, err := client.Decode[client.ChangeList](s.amend.AbandonWrite(s.ctx, a.Target, client.Note{Reason: a.Reason}))
	if err != nil {
		return err
	}
	return s.said(ended, nil, "Abandoned "+briefly(ended.Items, func(c client.Change) string { return c.ID })+". Nothing was undone, and the platform may still finish the write.")
}

type reveal struct {
	Target    string `arg:"" predictor:"target"`
	Name      string `arg:"" predictor:"variable" help:"A variable or, with --probe, a probe."`
	Probe     bool
	Container string `short:"c" help:"Needed when there are several."`
	Proposed  string `placeholder:"ID" help:"The value that this change or rollout, which awaits approval, would set."`
	Reason    string `short:"m" help:"Why, for the log."`
}

func (r *reveal) Run(s *session) error {
	req := client.RevealRequest{Container: r.Container, Name: r.Name, ProposedBy: r.Proposed, Reason: r.Reason}
	if r.Probe {
		req.Kind = new(client.KindProbe)
	}
	v, err := client.Decode[client.Value](s.amend.RevealValue(s.ctx, r.Target, req))
	switch {
	case err != nil:
	case s.json:
		s.printJSON(v)
	case v.Value != nil:
		printValue(*v.Value)
	default:
		s.line("", "%s", describe(v))
	}
	return err
}

// printValue prints one exactly, unless a person is to read it.
func printValue(text string) {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		text = textfile.Visible(text)
	}
	fmt.Println(text)
}
