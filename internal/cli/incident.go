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
	items, _, err := s.history(client.ListHistoryParams{Target: c.Target}, 8, nil)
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
		History []client.HistoryItem `json:"history"`
	}{health, paused, append([]client.HistoryItem{}, items...)}
	if !s.json {
		s.line(cmp.Or(map[string]string{"healthy": green, "unhealthy": red}[health.State], yellow), "%s is %s: %s", c.Target, strings.ReplaceAll(health.State, "_", " "), health.Detail)
		if paused {
			s.line(yellow, "Writing to it is paused; see amend resume.")
		}
		s.underWay(items)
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

// latestInPlace passes over reverts and what they have undone, so that undoing twice goes further back and never makes a change again.
func (u *undo) latestInPlace(s *session) (*client.Change, error) {
	var reverted []string
	found := false
	items, _, err := s.history(client.ListHistoryParams{Target: u.Target}, 1, func(item client.HistoryItem) bool {
		switch c := item.Change; {
		case found:
			return true // which ends the search
		case item.OutsideEdit != nil || item.Deploy != nil:
			s.note("There was a later %s at %s, which this does not undo.", strings.ReplaceAll(string(item.Type), "_", " "), when(item.Time))
		case c == nil:
		case !c.Done:
			s.note("%s is %s, and is left as it is. To stop it: amend cancel %[1]s", c.ID, c.State)
		case c.Reverts != "" && c.Applied:
			reverted = append(reverted, c.Reverts)
		default:
			found = c.Applied && c.UndoneAt == nil && !slices.Contains(reverted, c.ID) && slices.ContainsFunc(c.Diff, func(e client.DiffEntry) bool { return e.Kind != client.KindRestart })
		}
		return found
	})
	if err != nil || len(items) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("no change of Amend's is in place on %s; for an outside edit, see amend restore", u.Target))
	}
	return items[0].Change, nil
}

func (u *undo) Run(s *session) error {
	if strings.Contains(u.Target, "*") {
		return inputErrorf("name one target, and not a pattern")
	} else if _, err := s.read(listFlags{Target: u.Target}); err != nil { // the read records any outside edit
		return err
	}
	c, err := u.latestInPlace(s)
	if err != nil {
		return err
	}
	if u.Reason = cmp.Or(u.Reason, "Undo of "+c.ID); !s.json {
		s.line("", "%s", strings.TrimSuffix(fmt.Sprintf("Undoing %s, made by %s at %s: %s", c.ID, c.Actor.Title(), when(*c.FinishedAt), c.Reason), ": "))
	}
	if !u.DryRun && !u.Yes && isInteractive() {
		plan, err := client.Decode[client.Plan](s.amend.PlanRevert(s.ctx, c.ID, client.RevertRequest{Reason: u.Reason, Override: u.Override, Urgent: u.Now}))
		if err != nil {
			return err
		}
		if s.diff(plan.Diff); !slices.Contains([]string{"y", "yes"}, strings.ToLower(s.ask("Revert it? [y/N] "))) {
			s.note("Nothing was written.")
			return exit(exitStopped)
		}
	}
	return (&revert{ID: c.ID, changeFlags: u.changeFlags}).Run(s)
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
