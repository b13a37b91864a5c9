package cli

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/amend/amend/client"
)

// changeFlags are those of every command that makes a change.
type changeFlags struct {
	Reason         string         `short:"m" help:"Why, for the history."`
	DryRun         bool           `help:"Show the diff and write nothing."`
	Plan           string         `placeholder:"DIGEST" help:"Go ahead only if it would do what the dry run with this digest showed."`
	NoWait         bool           `help:"Return once the change is accepted."`
	IdempotencyKey string         `help:"A repeat with this key gets the same change. One is made up otherwise."`
	Acknowledge    []string       `enum:"blocks_owner" placeholder:"blocks_owner" help:"Let through an edit that makes its owner's next deploy fail."`
	Override       bool           `help:"The emergency override. It needs its own right and a reason."`
	Timeout        *time.Duration `help:"The time allowed to become healthy."`
	Soak           *time.Duration `help:"How long it must then stay healthy. On a site this includes the restart."`
	NoHealthGate   bool           `help:"Succeed once it is read back."`
	NoRollback     bool           `help:"Leave a failed change in place."`
	urgentFlag
}

type urgentFlag struct {
	Now bool `help:"Go ahead of the target's other changes. It needs the right to override and a reason."`
}

func seconds(d *time.Duration) *int {
	if d == nil {
		return nil
	}
	return new(int(d.Seconds()))
}

// over returns a request with whatever the flags say put over it.
func (f changeFlags) over(req client.ChangeRequest) client.ChangeRequest {
	req.Reason, req.Override, req.Urgent = clipped(cmp.Or(f.Reason, req.Reason)), f.Override || req.Override, f.Now || req.Urgent
	req.Digest = cmp.Or(f.Plan, req.Digest)
	if len(f.Acknowledge) > 0 {
		req.Acknowledge = client.Acknowledge{"blocks_owner"}
	}
	gate := &req.HealthGate
	gate.TimeoutSeconds, gate.SoakSeconds = cmp.Or(seconds(f.Timeout), gate.TimeoutSeconds), cmp.Or(seconds(f.Soak), gate.SoakSeconds)
	if f.NoHealthGate {
		gate.Enabled = new(false)
	}
	if f.NoRollback {
		gate.Rollback = new(false)
	}
	return req
}

// clipped shortens a reason that the server would refuse, as a commit message can be.
func clipped(reason string) string {
	const most = 4000
	if units := utf16.Encode([]rune(reason)); len(units) > most { // a schema may count these
		return string(utf16.Decode(units[:most-1])) + "…"
	}
	return reason
}

func (f changeFlags) key() *string { return new(cmp.Or(f.IdempotencyKey, rand.Text())) }

// editFlags add what the commands that build their own operations need.
type editFlags struct {
	Container string            `short:"c" help:"Needed when there are several."`
	Label     map[string]string `placeholder:"NAME=VALUE" mapsep:"none" help:"What to find the change by, such as a ticket."`
	timingFlags
	changeFlags
}

func (s *session) edit(f editFlags, target string, ops ...client.Operation) error {
	for i := range ops {
		ops[i].Container = f.Container
	}
	return s.submit(f.changeFlags, f.timed(client.ChangeRequest{Target: target, Operations: ops, Labels: f.Label}))
}

func (s *session) submit(f changeFlags, req client.ChangeRequest) error {
	if req = f.over(req); f.DryRun {
		s.working("working out the plan")
		return s.plan(s.amend.PlanChange(s.ctx, nil, req))
	}
	c, err := s.amend.Submit(s.ctx, req, &client.SubmitChangeParams{IdempotencyKey: f.key()})
	if err != nil {
		return err
	}
	return s.follow(c, f.NoWait || isAhead(c.NotBefore), client.StateSucceeded)
}

func (s *session) plan(resp *http.Response, err error) error {
	plan, err := client.Decode[client.Plan](resp, err)
	switch {
	case err != nil:
	case s.json:
		s.printJSON(plan)
	default:
		s.diff(plan.Diff)
		s.leftOut(plan)
		s.checks(plan.Checks)
		s.advice(plan.Warnings, plan.Permanent)
		s.digest(plan.Digest)
		s.line("", "Dry run: %d to change on %s. Nothing was written.", len(plan.Diff), plan.Target.Name)
	}
	return err
}

func (p *printer) digest(digest string) {
	if digest != "" {
		p.line("", "To apply exactly this, add --plan %s", digest)
	}
}

// follow waits for a change, prints it, and returns the exit that its end calls for.
func (s *session) follow(c *client.Change, noWait bool, hoped client.State) error {
	for id := c.ID; !c.Done && !noWait; {
		waitingFor := c.WaitingFor
		if !s.live { // without its countdown, or a log would get a line each time
			waitingFor, _, _ = strings.Cut(waitingFor, ", with ")
		}
		s.progress(strings.TrimSuffix(fmt.Sprintf("%s is %s, waiting for %s", id, c.State, waitingFor), ", waiting for "))
		var err error
		c, err = client.Retry[client.Change](s.ctx, func() (*http.Response, error) {
			return s.amend.GetChange(s.ctx, id, &client.GetChangeParams{Prefer: new("wait=1")})
		})
		if err != nil {
			return s.stoppedWaiting(id, err)
		}
	}
	if s.change(c); !c.Done || c.State == hoped {
		return nil
	}
	return cmp.Or(map[client.State]exit{client.StateConflict: exitConflict, client.StateRolledBack: exitRolledBack,
		client.StateCancelled: exitStopped, client.StateRejected: exitStopped}[c.State], exitFailed)
}

// stoppedWaiting says that a change or a rollout carries on without the command.
func (s *session) stoppedWaiting(id string, cause error) error {
	text := fmt.Sprintf("stopped waiting, but %s carries on. Follow it with amend show %[1]s --wait, or stop it with amend cancel %[1]s", id)
	if s.ctx.Err() == nil {
		text += ": " + cause.Error()
	}
	return errors.New(text)
}

type apply struct {
	File string `short:"f" required:"" help:"The change, or - for standard input."`
	timingFlags
	changeFlags
}

func (a *apply) Run(s *session) error {
	doc, body, err := readChangeFile(a.File)
	if err != nil {
		return inputErrorf("%s: %w", a.File, err)
	}
	var req client.ChangeRequest
	dec := json.NewDecoder(bytes.NewReader(body))
	if dec.DisallowUnknownFields(); dec.Decode(&req) != nil {
		// The server says best what is wrong, and a plan cannot write.
		_, err = client.Decode[client.Plan](s.amend.PlanChangeWithBody(s.ctx, nil, "application/json", bytes.NewReader(body)))
		return atLines(cmp.Or(err, inputErrorf("%s has a field that this version of amend does not know", a.File)), a.File, doc.Line)
	}
	return atLines(s.submit(a.changeFlags, a.timed(req)), a.File, doc.Line)
}
