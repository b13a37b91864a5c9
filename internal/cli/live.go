package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/version"
)

// This file is amend doctor --live. Its report has only fixed words, numbers and Amend's own error codes.

const (
	trialVariable = "AMEND_DOCTOR"
	trialSecret   = "amend-doctor"
)

// A trial is one run, on one scratch app.
type trial struct {
	*session
	*doctor
	before *client.LiveTarget
	seen   []client.Observation
	// made are the ids of its changes, oldest first.
	made []string
}

func (d *doctor) tryLive(s *session) error {
	live, c, err := s.readContainer(listFlags{Target: d.Live, Container: d.Container})
	if err != nil {
		return err
	} else if slices.ContainsFunc(live.Secrets, func(secret client.Secret) bool { return secret.Name == trialSecret }) {
		return inputErrorf("%s has a secret named %s already; remove it first", live.Name, trialSecret)
	}
	if !d.Yes && !isInteractive() {
		return inputErrorf("--live restarts %s several times and makes it crash; if it is a scratch app, add --yes", live.Name)
	} else if !d.Yes && s.ask("This restarts "+live.Ref+" several times, and makes it crash. If it is a scratch app, type its name: ") != live.Name {
		s.note("Nothing was written.")
		return exit(exitStopped)
	}
	d.Container = c.Name
	t := &trial{session: s, doctor: d, before: live}
	s.progress("writing past the queue, and timing the reads")
	raw, err := client.Decode[client.ObservationList](s.amend.TryTarget(s.ctx, live.ID, client.TrialRequest{Confirm: live.Name, Container: c.Name}))
	if problem, ok := errors.AsType[*client.Problem](err); ok && problem.Status < http.StatusInternalServerError { // it has written nothing
		return err
	} else if err == nil {
		t.seen = raw.Items
		t.probe(c)
		t.crash()
		t.secret()
	}
	t.putBack()
	if err = cmp.Or(err, t.report()); s.ctx.Err() != nil {
		return s.ctx.Err()
	}
	return err
}

func (t *trial) observe(behaviour, assumed, observed string) {
	o := client.Observation{Behaviour: behaviour, Assumed: assumed, Observed: observed}
	if !strings.HasPrefix(observed, "not tried") {
		o.Agrees = new(assumed == observed)
	}
	t.seen = append(t.seen, o)
}

// change makes an ordinary one, and returns it with how it ended, in words for the report.
func (t *trial) change(what string, gate client.HealthGate, ops ...client.Operation) (c *client.Change, end string) {
	t.progress("trying " + what)
	for i, op := range ops {
		if !strings.HasPrefix(string(op.Op), "secret") {
			ops[i].Container = t.Container
		}
	}
	c, err := t.amend.Submit(t.ctx, client.ChangeRequest{Target: t.before.ID, Reason: "amend doctor --live: " + what, Operations: ops, HealthGate: gate,
		Labels: map[string]string{"source": "doctor"}}, nil)
	if err == nil {
		t.made = append(t.made, c.ID)
		c, err = t.amend.Wait(t.ctx, c.ID)
	}
	switch problem, refused := errors.AsType[*client.Problem](err); {
	case refused:
		return nil, "not tried (" + problem.Code + ")"
	case err != nil:
		return nil, "not tried"
	case c.Error != nil && c.Error.Code == "platform_forbidden":
		return nil, "not tried (Amend lacks the role)"
	case c.Error != nil:
		return c, fmt.Sprintf("%s (%s)", c.State, c.Error.Code)
	}
	return c, string(c.State)
}

// undo reverts the trial's changes that are in place, newest first.
func (t *trial) undo() {
	for _, id := range slices.Backward(t.made) {
		_, _ = client.Decode[client.Change](t.amend.CancelChange(t.ctx, id, nil, client.Note{})) // one that has ended refuses
		c, err := t.amend.Wait(t.ctx, id)
		if err == nil && c.Applied && len(c.Diff) > 0 {
			c, err = client.Decode[client.Change](t.amend.RevertChange(t.ctx, id, nil, client.RevertRequest{Force: true, Reason: "amend doctor --live: putting it back"}))
			if err == nil {
				_, _ = t.amend.Wait(t.ctx, c.ID) // putBack sees what is left
			}
		}
	}
	t.made = nil
}

func (t *trial) probe(c client.Container) {
	const assumed = "comes back as sent"
	spec := &client.ProbeSpec{HTTPGet: &client.HTTPGetHandler{Path: new("/?amend=doctor")}}
	if !isSite(t.before) {
		spec.HTTPGet.Port, spec.InitialDelaySeconds, spec.PeriodSeconds, spec.FailureThreshold = client.ParsePort("80"), new(int32(2)), new(int32(7)), new(int32(4))
	}
	made, end := t.change("a probe", client.HealthGate{Enabled: new(false)}, client.Operation{Op: client.OpProbeSet, Probe: "readiness", Spec: spec, Replace: true})
	if _, now, err := t.readContainer(listFlags{Target: t.before.ID, Container: c.Name}); err == nil && made != nil && made.Error == nil && len(made.Diff) == 1 {
		end = map[bool]string{true: assumed, false: "comes back with other fields"}[reflect.DeepEqual(now.Probes.Readiness, made.Diff[0].After.Spec)]
	}
	t.observe("A probe", assumed, end)
	t.undo()
}

func (t *trial) crash() {
	const behaviour, assumed = "A revision that crashes", "is rolled back, and recovers"
	name, value, _ := strings.Cut(t.Crash, "=")
	op := client.Operation{Op: client.OpEnvSet, Name: name, Value: &value}
	if name == "" && (isSite(t.before) || t.before.Kind == "job") {
		t.observe(behaviour, assumed, "not tried (give --crash)")
		return
	} else if name == "" { // nothing listens on that port
		op = client.Operation{Op: client.OpProbeSet, Probe: "liveness", Replace: true, Spec: &client.ProbeSpec{TCPSocket: &client.TCPSocketHandler{Port: client.ParsePort("1")},
			InitialDelaySeconds: new(int32(1)), PeriodSeconds: new(int32(1)), FailureThreshold: new(int32(1))}}
	}
	c, end := t.change("a crash", client.HealthGate{}, op)
	if c != nil && c.Recovery != nil && c.Recovery.Healthy {
		end = assumed
	} else if c != nil && slices.ContainsFunc(c.Warnings, func(w client.Notice) bool { return w.Code == "health_not_observed" }) {
		end = "not tried (the app runs no replica)"
	} else if c != nil && c.Error == nil && name != "" { // only the user knows whether that value can crash it
		end = "not tried (the app stayed healthy with that value)"
	}
	t.observe(behaviour, assumed, end)
	t.undo()
}

func (t *trial) secret() {
	const behaviour, assumed = "A secret that is rotated", "restarts the app, and the others stay"
	if isSite(t.before) {
		return
	}
	set := func() client.Operation {
		return client.Operation{Op: client.OpSecretSet, Name: trialSecret, Value: new(rand.Text())}
	}
	c, end := t.change("a new secret", client.HealthGate{}, set(), client.Operation{Op: client.OpEnvSet, Name: trialVariable, SecretRef: trialSecret})
	if c != nil && c.Error == nil {
		first := c.Revision
		if c, end = t.change("a rotation", client.HealthGate{}, set()); c != nil && c.Error == nil {
			now, err := t.read(listFlags{Target: t.before.ID})
			if end = assumed; err != nil || len(now.Secrets) != len(t.before.Secrets)+1 {
				end = "does not leave the others"
			} else if c.Revision == first && t.before.Kind != "job" {
				end = "makes no new revision"
			}
		}
	}
	t.observe(behaviour, assumed, end)
}

// putBack goes on even after Ctrl-C.
func (t *trial) putBack() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), 30*time.Minute)
	defer cancel()
	t.session = &session{ctx: ctx, amend: t.amend, printer: t.printer}
	t.undo()
	t.change("to put the app back", client.HealthGate{}, client.Operation{Op: client.OpEnvRemove, Name: trialVariable})
	now, err := t.read(listFlags{Target: t.before.ID, Container: t.Container})
	if err == nil && len(now.Secrets) > len(t.before.Secrets) { // a revert leaves one that an old revision still used
		t.change("to remove the secret", client.HealthGate{}, client.Operation{Op: client.OpSecretRemove, Name: trialSecret})
		now, err = t.read(listFlags{Target: t.before.ID, Container: t.Container})
	}
	const assumed = "is as it was"
	i := slices.IndexFunc(t.before.Containers, func(c client.Container) bool { return c.Name == t.Container })
	same := err == nil && reflect.DeepEqual(now.Containers[0], t.before.Containers[i]) && slices.Equal(now.Secrets, t.before.Secrets)
	t.observe("Afterwards the app", assumed, map[bool]string{true: assumed, false: "is not as it was; see amend history"}[same])
}

func (t *trial) report() error {
	var rows [][]string
	differs := false
	for _, o := range t.seen {
		verdict := "unknown"
		if o.Agrees != nil {
			verdict, differs = map[bool]string{true: "agrees", false: "DIFFERS"}[*o.Agrees], differs || !*o.Agrees
		}
		rows = append(rows, []string{o.Behaviour, o.Assumed, o.Observed, verdict})
	}
	if !t.json {
		t.line("", "Amend %s, on %s (%s), %s. This report has no secret and no id.", version.String(), t.before.Platform, t.before.Kind, time.Now().UTC().Format(time.DateOnly))
	}
	if t.table(client.ObservationList{Items: t.seen}, "BEHAVIOUR ASSUMED OBSERVED RESULT", rows); differs {
		return exit(exitFailed)
	}
	return nil
}
