package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/amend/amend/client"
)

// paceFlags are those of every command that makes a rollout.
type paceFlags struct {
	Waves       []string `placeholder:"1,25%,100%" help:"The waves' sizes. The last one repeats."`
	MaxFailures string   `placeholder:"N|N%" help:"How many targets may fail without stopping it."`
	changeFlags
}

func size(text string) (size client.Size) {
	if count, err := strconv.Atoi(text); err == nil {
		_ = size.FromSize0(count) // a number or a string always encodes
	} else {
		_ = size.FromSize1(text)
	}
	return size
}

var errUrgentRollout = inputErrorf("--now is for a change to one target, not for a rollout")

func (f paceFlags) pace() (waves []client.Size, maxFailures *client.Size) {
	for _, text := range f.Waves {
		waves = append(waves, size(strings.TrimSpace(text)))
	}
	if f.MaxFailures != "" {
		maxFailures = new(size(f.MaxFailures))
	}
	return waves, maxFailures
}

type rolloutStart struct {
	Pairs     []string `arg:"" predictor:"variable" optional:"" name:"NAME=VALUE" sep:"none" help:"Variables to set."`
	SecretRef []string `placeholder:"NAME=SECRET" sep:"none" help:"Refer to a secret. On Kubernetes, NAME=SECRET/KEY. On ECS, NAME=ARN."`
	Stdin     string   `placeholder:"NAME" help:"Read this variable's value from standard input, and mask it."`
	Unset     []string `placeholder:"NAME" sep:"none" help:"A variable to remove."`
	Replace   string   `placeholder:"OLD=NEW" help:"Text to replace inside values. Unless targets are listed or --where is given, it picks those that have it."`
	With      *string  `placeholder:"NEW" help:"The new text, where either has an =. All of --replace is then the old."`
	In        string   `placeholder:"PATTERN" default:"*" help:"Replace only in the variables whose names fit."`
	File      string   `short:"f" help:"Take the operations and the reason from a change file, as for amend apply."`
	Container string   `short:"c" help:"Needed when targets have several."`
	Sensitive bool     `help:"Mask the values."`

	fleetFlags
}

func (r *rolloutStart) change() (req client.ChangeRequest, err error) {
	if r.File != "" {
		if req, err = readChangeRequest(r.File); err != nil {
			return req, inputErrorf("%s: %w", r.File, err)
		}
	}
	ops, err := setOperations(r.Pairs, r.SecretRef, r.Stdin, r.Sensitive)
	for _, name := range r.Unset {
		ops = append(ops, client.Operation{Op: client.OpEnvRemove, Name: name})
	}
	if old, replacement, _ := strings.Cut(r.Replace, "="); r.Replace != "" || r.With != nil {
		if r.With != nil {
			old, replacement = r.Replace, *r.With
		} else if strings.Count(r.Replace, "=") != 1 {
			return req, inputErrorf("give --replace OLD=NEW or, where either has an =, --replace OLD --with NEW")
		}
		if ops = append(ops, client.Operation{Op: client.OpEnvReplace, Name: r.In, Old: old, New: &replacement}); !r.listsTargets() {
			r.Where = cmp.Or(r.Where, r.In+"=*"+old+"*")
		}
	}
	for _, op := range ops {
		op.Container = r.Container
		req.Operations = append(req.Operations, op)
	}
	if err == nil && len(req.Operations) == 0 {
		err = inputErrorf("give at least one NAME=VALUE, --unset, --replace or --file")
	}
	return req, err
}

func (r *rolloutStart) Run(s *session) error {
	c, err := r.change()
	if err != nil {
		return err
	}
	return s.rollOut(r.fleetFlags, c)
}

type rolloutRevert struct {
	ID    string `arg:""`
	Force bool   `help:"Restore the old values even where they have been changed again since."`
	paceFlags
}

func (r *rolloutRevert) Run(s *session) error {
	if r.Now {
		return errUrgentRollout
	}
	c := r.over(client.ChangeRequest{})
	req := client.RolloutRevertRequest{Reason: c.Reason, Force: r.Force, Digest: c.Digest, Acknowledge: c.Acknowledge, Override: c.Override, HealthGate: c.HealthGate}
	if req.Waves, req.MaxFailures = r.pace(); r.DryRun {
		return s.rolloutPlan(s.amend.PlanRolloutRevert(s.ctx, r.ID, req))
	}
	params := &client.RevertRolloutParams{IdempotencyKey: r.key()}
	return s.followRollout(r.NoWait, func() (*http.Response, error) { return s.amend.RevertRollout(s.ctx, r.ID, params, req) })
}

type rolloutShow struct {
	ID   string `arg:""`
	Wait bool   `xor:"mode" help:"Wait until it is done, and exit as its end calls for."`
	Plan bool   `xor:"mode" help:"Show what it would now do to the targets that it has not reached."`
}

func (r *rolloutShow) Run(s *session) error {
	if r.Plan {
		return s.rolloutPlan(s.amend.GetRolloutPlan(s.ctx, r.ID))
	}
	err := s.followRollout(!r.Wait, func() (*http.Response, error) { return s.amend.GetRollout(s.ctx, r.ID, nil) })
	if _, ended := err.(exit); ended && !r.Wait { //nolint:errorlint // followRollout does not wrap it
		return nil
	}
	return err
}

// rolloutSteer is each of pause, resume, cancel, approve and reject.
type rolloutSteer struct {
	ID     string `arg:""`
	Reason string `short:"m" help:"Why, for the history."`
}

func (r *rolloutSteer) Run(s *session, command *kong.Context) error {
	return s.steer(r.ID, client.SteerRolloutParamsAction(command.Selected().Name), r.Reason)
}

func (s *session) steer(id string, action client.SteerRolloutParamsAction, reason string) error {
	if action == client.SteerRolloutParamsActionApprove {
		if err := s.showForApproval(id); err != nil {
			return err
		}
	}
	steered, err := client.Decode[client.Rollout](s.amend.SteerRollout(s.ctx, id, action, client.Note{Reason: reason}))
	if err != nil {
		return err
	}
	return s.rollout(steered)
}

// showForApproval prints all that an approval of a rollout would cover.
func (s *session) showForApproval(id string) error {
	r, err := client.Decode[client.Rollout](s.amend.GetRollout(s.ctx, id, nil))
	if err != nil || r.State != client.RolloutStateAwaitingApproval {
		return err
	}
	plan, err := client.Decode[client.RolloutPlan](s.amend.GetRolloutPlan(s.ctx, id))
	if err == nil && !s.json {
		s.line("", "Approving, on %d targets by %s:", r.Progress.Total, r.Actor.Title())
		s.targetPlans(plan)
		s.advice(r.Warnings, nil)
	}
	return err
}

type rolloutList struct {
	Limit int32 `short:"n" default:"20" help:"The most to show."`
}

func (r *rolloutList) Run(s *session) error {
	page, err := client.Decode[client.RolloutList](s.amend.ListRollouts(s.ctx, &client.ListRolloutsParams{Limit: &r.Limit}))
	if err != nil {
		return err
	}
	var rows [][]string
	for _, item := range page.Items {
		rows = append(rows, []string{item.ID, when(item.CreatedAt), string(item.State), fmt.Sprintf("%d/%d", item.Progress.Succeeded, item.Progress.Total), item.Actor.Title(), item.Reason})
	}
	s.table(page, "ROLLOUT TIME STATE SUCCEEDED BY REASON", rows)
	return nil
}

func (s *session) rolloutPlan(resp *http.Response, err error) error {
	plan, err := client.Decode[client.RolloutPlan](resp, err)
	if err != nil {
		return err
	} else if s.json {
		s.printJSON(plan)
		return nil
	}
	changing, failing := s.targetPlans(plan)
	s.digest(plan.Digest)
	s.line("", "Dry run: %d of %d targets would change and %d would fail, in %d waves, after %d approvals. Nothing was written.",
		changing, len(plan.Targets), failing, len(plan.Waves), plan.Approvals)
	return nil
}

func (s *session) targetPlans(plan *client.RolloutPlan) (changing, failing int) {
	for _, t := range plan.Targets {
		s.line("", "wave %d%s: %s", t.Wave, strings.TrimSuffix(", "+t.Group, ", "), t.Target.Ref)
		s.diff(t.Diff)
		s.checks(t.Checks)
		if s.advice(t.Warnings, nil); t.Error != nil {
			s.line(red, "would fail: %s", t.Error.Detail)
			failing++
		} else if len(t.Diff) > 0 {
			changing++
		}
	}
	return changing, failing
}

// bar draws a rollout's progress. In a log it moves in tenths, so that it adds few lines.
func (s *session) bar(r *client.Rollout) string {
	const width = 20
	p, wave := r.Progress, 1
	for wave < len(r.Waves) && r.Waves[wave-1].Succeeded+r.Waves[wave-1].Failed+r.Waves[wave-1].Skipped == r.Waves[wave-1].Size {
		wave++
	}
	ended, state := p.Succeeded+p.Failed+p.Skipped, string(r.State)
	if r.ResumesAt != nil {
		state = fmt.Sprintf("%s starts at %s", r.Waves[wave-1].Group, when(*r.ResumesAt))
	}
	filled, counts := width*ended/p.Total, fmt.Sprintf("%d/%d, %d failed, ", ended, p.Total, p.Failed)
	if !s.live {
		filled, counts = filled/2*2, r.ID+", "
	}
	return fmt.Sprintf("[%s%s] %swave %d of %d, %s", strings.Repeat("#", filled), strings.Repeat("-", width-filled), counts, wave, len(r.Waves), state)
}

// followRollout waits for the rollout that a call returns, prints it, and returns the exit that its end calls for.
func (s *session) followRollout(noWait bool, call func() (*http.Response, error)) error {
	r, err := client.Retry[client.Rollout](s.ctx, call)
	if err != nil {
		return err
	}
	for id := r.ID; !r.Done && !noWait; {
		s.progress(s.bar(r))
		r, err = client.Retry[client.Rollout](s.ctx, func() (*http.Response, error) {
			return s.amend.GetRollout(s.ctx, id, &client.GetRolloutParams{Prefer: new("wait=1")})
		})
		if err != nil {
			return s.stoppedWaiting(id, err)
		}
	}
	switch err := s.rollout(r); {
	case err != nil || !r.Done || r.State == client.RolloutStateSucceeded && r.Progress.Failed == 0:
		return err
	case r.State == client.RolloutStateCancelled || r.State == client.RolloutStateRejected:
		return exit(exitStopped)
	}
	return exit(exitFailed)
}

func (s *session) rollout(r *client.Rollout) error {
	if s.progress(""); s.json {
		s.printJSON(r)
		return nil
	}
	p, colour := r.Progress, green
	if p.Failed > 0 {
		failed, err := client.Decode[client.RolloutTargetList](s.amend.ListRolloutTargets(s.ctx, r.ID,
			&client.ListRolloutTargetsParams{State: []string{"failed", "rolled_back", "conflict", "cancelled"}, Limit: new(int32(20))}))
		if err != nil {
			return err
		}
		for _, t := range failed.Items {
			s.line(red, "%s on %s: %s: %s", t.ChangeID, t.Target.Name, t.State, cmp.Or(t.Error, &client.Failure{}).Detail)
		}
	}
	for _, d := range *cmp.Or(r.Decisions, &[]client.RolloutDecision{}) {
		s.line("", "%s", strings.TrimSuffix(fmt.Sprintf("%s: %s by %s: %s", when(d.Time), d.Action, d.Actor.Title(), d.Reason), ": "))
	}
	if r.RevertedBy != "" {
		s.line(yellow, "Its revert is %s.", r.RevertedBy)
	}
	s.advice(r.Warnings, nil)
	if p.Succeeded+p.Skipped < p.Total {
		colour = yellow
	}
	s.line(colour, "%s: %s: %d of %d succeeded, %d failed, %d under way, %d untouched", r.ID, r.State, p.Succeeded, p.Total, p.Failed, p.Running, p.Pending)
	if p.Skipped > 0 {
		s.line("", "%d no longer matched when their turn came, and were skipped.", p.Skipped)
	}
	if r.State == client.RolloutStateScheduled {
		s.line("", "It runs at %s.", when(*r.NotBefore))
	} else if r.Error != nil && p.Failed == 0 {
		s.line(red, "%s", r.Error.Detail)
	}
	if r.ExpiresAfterSeconds > 0 {
		s.line("", "Each change is reverted %s after it has ended, unless it is extended or kept.", time.Duration(r.ExpiresAfterSeconds)*time.Second)
	}
	return nil
}
