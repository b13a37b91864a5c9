package cli

import (
	"net/http"
	"strings"

	"github.com/amend/amend/client"
)

// fleetFlags are those of every command that can make one change on many targets.
type fleetFlags struct {
	Target      []string          `group:"Targets" short:"t" sep:"none" help:"One target. They go in the order given."`
	TargetsFile string            `group:"Targets" placeholder:"FILE" help:"A file with one target a line, or - for standard input."`
	Match       string            `group:"Targets" placeholder:"PATTERN" help:"Those whose reference or name fits."`
	Tag         map[string]string `group:"Targets" placeholder:"NAME=VALUE" mapsep:"none" help:"Those with this Azure tag."`
	KubeLabel   map[string]string `group:"Targets" placeholder:"NAME=VALUE" mapsep:"none" help:"Those with this Kubernetes label."`
	Has         string            `group:"Targets" placeholder:"NAME" help:"Those that have this variable."`
	UsesSecret  string            `group:"Targets" placeholder:"NAME" help:"Those that use this secret."`
	Kind        []string          `group:"Targets" help:"Only those of these kinds. ConfigMaps, Secrets, sites and slots are selected only if named here."`

	Label map[string]string `placeholder:"NAME=VALUE" mapsep:"none" help:"What to find its changes by, such as a ticket."`
	paceFlags
}

func (f fleetFlags) selector() *client.Selector {
	if f.Match+f.Has+f.UsesSecret == "" && len(f.Tag)+len(f.KubeLabel)+len(f.Kind) == 0 {
		return nil
	}
	return &client.Selector{Pattern: f.Match, Tags: f.Tag, Labels: f.KubeLabel, HasVariable: f.Has, UsesSecret: f.UsesSecret, Kinds: f.Kind}
}

// changeOrRollOut makes a change if a target is given as an argument, and a rollout if the flags give some.
func (s *session) changeOrRollOut(target string, f fleetFlags, op client.Operation) error {
	req := client.ChangeRequest{Target: target, Operations: []client.Operation{op}, Labels: f.Label}
	switch many := f.selector() != nil || f.Target != nil || f.TargetsFile != ""; {
	case target == "" && !many:
		return inputErrorf("name a target, or choose several with flags such as --uses-secret")
	case target == "":
		return s.rollOut(f, req)
	case many || f.Waves != nil || f.MaxFailures != "":
		return inputErrorf("give either one target, or the flags of a rollout")
	}
	return s.submit(f.changeFlags, req)
}

func (s *session) rollOut(f fleetFlags, c client.ChangeRequest) error {
	if f.Now {
		return errUrgentRollout
	}
	if c = f.over(c); f.Label != nil {
		c.Labels = f.Label
	}
	req := client.RolloutRequest{Targets: f.Target, Operations: c.Operations, Reason: c.Reason, Labels: c.Labels, Acknowledge: c.Acknowledge, Override: c.Override, HealthGate: c.HealthGate}
	if req.Waves, req.MaxFailures = f.pace(); f.TargetsFile != "" {
		text, err := readText(f.TargetsFile)
		if err != nil {
			return inputErrorf("%s: %w", f.TargetsFile, err)
		}
		for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
			if line = strings.Trim(strings.TrimSpace(line), `"`); line != "" && line[0] != '#' {
				req.Targets = append(req.Targets, line)
			}
		}
		if len(req.Targets) == 0 {
			return inputErrorf("%s lists no target", f.TargetsFile)
		}
	}
	req.Selector = f.selector()
	if (req.Selector == nil) == (len(req.Targets) == 0) {
		return inputErrorf("either list targets, with --target or --targets-file, or select them, with --match, --tag, --kube-label, --has or --uses-secret")
	}
	if f.DryRun {
		return s.rolloutPlan(s.amend.PlanRollout(s.ctx, req))
	}
	params := &client.SubmitRolloutParams{IdempotencyKey: f.key()}
	return s.followRollout(f.NoWait, func() (*http.Response, error) { return s.amend.SubmitRollout(s.ctx, params, req) })
}
