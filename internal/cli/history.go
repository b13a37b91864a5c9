package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/repeat"
)

func when(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }

type blame struct {
	Target string `arg:"" predictor:"target"`
}

func (b *blame) Run(s *session) error {
	list, err := client.Decode[client.BlameList](s.amend.GetBlame(s.ctx, b.Target))
	if err != nil {
		return err
	}
	var rows [][]string
	for _, e := range list.Items {
		rows = append(rows, []string{e.Container, e.Name, when(e.Time), e.Actor.Title(), cmp.Or(e.ChangeID, string(e.Source)), e.Reason, describe(&e.Current)})
	}
	s.table(list, "CONTAINER NAME SINCE BY FROM REASON VALUE", rows)
	return nil
}

type diff struct {
	Target string `arg:"" predictor:"target"`
	Other  string `arg:"" predictor:"target" optional:"" help:"Another target to compare it with."`
	From   moment `help:"Take the first as it was at this time, date, or how long ago."`
	To     moment `help:"Take the second as it was then."`
}

func (d *diff) Run(s *session) error {
	plan, err := client.Decode[client.Plan](s.amend.GetDiff(s.ctx, d.Target, &client.GetDiffParams{Other: d.Other, From: d.From.at, To: d.To.at}))
	if err == nil && s.json {
		s.printJSON(plan)
	} else if err == nil {
		s.diff(plan.Diff)
	}
	return err
}

type restore struct {
	Target string `arg:"" predictor:"target"`
	At     moment `required:"" help:"The time, date, or how long ago."`
	changeFlags
}

func (r *restore) Run(s *session) error {
	flags, key := r.over(client.ChangeRequest{}), r.key()
	req := client.RestoreRequest{At: *r.At.at, Digest: flags.Digest, Reason: flags.Reason, HealthGate: flags.HealthGate, Acknowledge: flags.Acknowledge, Override: flags.Override, Urgent: flags.Urgent}
	if r.DryRun {
		return s.plan(s.amend.PlanRestore(s.ctx, r.Target, req))
	}
	return s.act(r.NoWait, client.StateSucceeded, func() (*http.Response, error) {
		return s.amend.RestoreTarget(s.ctx, r.Target, &client.RestoreTargetParams{IdempotencyKey: key}, req)
	})
}

type reapply struct {
	decision
	urgentFlag
}

func (r *reapply) Run(s *session) error {
	key := changeFlags{}.key()
	return s.act(r.NoWait, client.StateSucceeded, func() (*http.Response, error) {
		return s.amend.ReapplyChange(s.ctx, r.ID, &client.ReapplyChangeParams{IdempotencyKey: key}, client.ReapplyRequest{Reason: r.Reason, Urgent: r.Now})
	})
}

type drift struct {
	Target string `arg:"" predictor:"target" optional:""`
	Limit  int32  `short:"n" default:"20" help:"The most to look at."`
}

func (d *drift) Run(s *session) error {
	list, err := client.Decode[client.DriftList](s.amend.ListDrift(s.ctx, &client.ListDriftParams{Target: d.Target, Limit: &d.Limit}))
	if err != nil || s.json {
		if err == nil {
			s.printJSON(list)
		}
		return err
	}
	for _, e := range list.Items {
		s.line("", "%s: %s was edited outside Amend, by %s", when(e.Time), e.Target.Name, cmp.Or(e.Actor.Name, "someone unknown"))
		s.diff(e.Diff)
		for _, id := range e.Undoes {
			s.line(yellow, "This undid a change. To make it again: amend reapply %s", id)
		}
	}
	return nil
}

type erase struct {
	Target string `arg:"" predictor:"target"`
	Name   string `arg:"" help:"The variable or probe."`
	Change string `help:"Only the value that this change set."`
	Reason string `short:"m" help:"Why, for the history."`
}

func (e *erase) Run(s *session) error {
	result, err := client.Decode[client.Erasure](s.amend.EraseValues(s.ctx, e.Target, client.EraseRequest{Name: e.Name, ChangeID: e.Change, Reason: e.Reason}))
	if err == nil && s.json {
		s.printJSON(result)
	} else if err == nil {
		s.line("", "Erased %d stored values of %s.", result.Erased, e.Name)
	}
	return err
}

func (p *printer) event(e client.Event) {
	if p.json {
		_ = json.NewEncoder(os.Stdout).Encode(e)
		return
	}
	more := ""
	if e.Type == "rollback.finished" {
		more = e.Reason
	} else if r := e.Check; r != nil {
		more = r.Name + " " + r.Outcome + map[bool]string{true: " before the write"}[r.Before] + ": " + r.Detail
	}
	p.line("", "%s", strings.Join(strings.Fields(strings.Join([]string{when(e.Time), e.Type, e.Target.Name, e.ChangeID, string(e.State),
		e.Actor.Title(), e.CorrelationID, cmp.Or(e.Error, &client.Failure{}).Detail, more}, " ")), " "))
}

type watch struct {
	After *int64 `help:"Start after this position, instead of from now."`
}

func (w *watch) Run(s *session) error {
	if w.After == nil {
		head, err := client.Decode[client.Checkpoint](s.amend.GetCheckpoint(s.ctx))
		if err != nil {
			return err
		}
		w.After = &head.Size
	}
	asStream := func(_ context.Context, req *http.Request) error {
		req.Header.Set("Accept", "text/event-stream")
		return nil
	}
	for {
		resp, err := s.amend.ListEvents(s.ctx, &client.ListEventsParams{LastEventID: w.After}, asStream)
		if err == nil && resp.StatusCode/100 == 4 && resp.StatusCode != http.StatusTooManyRequests {
			_, err = client.Decode[client.EventList](resp, nil)
			return err
		} else if err == nil {
			w.print(s, resp.Body)
		}
		if !repeat.Sleep(s.ctx, time.Second) {
			return nil
		}
	}
}

func (w *watch) print(s *session, body io.ReadCloser) {
	defer body.Close()
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		var e client.Event
		if data, ok := strings.CutPrefix(line, "data: "); ok && json.Unmarshal([]byte(data), &e) == nil {
			s.event(e)
			w.After = &e.Position
		}
	}
}
