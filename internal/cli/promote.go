package cli

import (
	"net/http"
	"slices"

	"github.com/amend/amend/client"
)

type promote struct {
	From    string            `arg:"" predictor:"target" help:"The target to copy from."`
	To      string            `arg:"" predictor:"target"`
	Except  []string          `placeholder:"PATTERN" help:"Names to leave alone, as in 'DB_*'."`
	Include []string          `placeholder:"NAME" help:"A masked value or a reference to copy too. It needs the right to reveal."`
	Prune   bool              `help:"Also remove what the source lacks."`
	Label   map[string]string `placeholder:"NAME=VALUE" mapsep:"none" help:"What to find the change by, such as a ticket."`
	timingFlags
	changeFlags
}

func (p *promote) Run(s *session) error {
	c, key := p.timed(p.over(client.ChangeRequest{})), p.key()
	req := client.PromoteRequest{From: p.From, Except: p.Except, Include: p.Include, Prune: p.Prune, Digest: p.Plan, Labels: p.Label, Reason: c.Reason, Acknowledge: c.Acknowledge,
		Override: c.Override, Urgent: c.Urgent, HealthGate: c.HealthGate, NotBefore: c.NotBefore, ExpiresAfterSeconds: c.ExpiresAfterSeconds}
	if p.DryRun {
		return s.plan(s.amend.PlanPromotion(s.ctx, p.To, req))
	}
	return s.act(p.NoWait || isAhead(c.NotBefore), client.StateSucceeded, func() (*http.Response, error) {
		return s.amend.PromoteTarget(s.ctx, p.To, &client.PromoteTargetParams{IdempotencyKey: key}, req)
	})
}

// leftOut prints what is particular to a promotion's plan, in place of the warning that sums it up.
func (p *printer) leftOut(plan *client.Plan) {
	for _, o := range plan.LeftOut {
		p.line(yellow, "left out: %s: %s", o.Name, o.Why)
	}
	plan.Warnings = slices.DeleteFunc(plan.Warnings, func(w client.Notice) bool { return w.Code == "left_out" })
}
