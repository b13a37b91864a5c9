package cli

import (
	"net/http"
	"strings"

	"github.com/amend/amend/client"
)

// fleetFlags are those of every command that can make one change on many targets.
type fleetFlags struct {
	Target      []string          `group:"Targets" short:"t" sep:"none" predictor:"target" help:"One target. They go in the order given."`
	TargetsFile string            `group:"Targets" placeholder:"FILE" help:"A file with one target a line, or - for standard input."`
	Match       string            `group:"Targets" placeholder:"PATTERN" help:"Those whose reference or name fits."`
	Tag         map[string]string `group:"Targets" placeholder:"NAME=VALUE" mapsep:"none" help:"Those with this Azure tag."`
	KubeLabel   map[string]string `group:"Targets" placeholder:"NAME=VALUE" mapsep:"none" help:"Those with this Kubernetes label."`
	Has         string            `group:"Targets" placeholder:"NAME" help:"Those that have this variable."`
	UsesSecret  string            `group:"Targets" placeholder:"NAME" help:"Those that use this secret."`
	Where       string            `group:"Targets" placeholder:"NAME=VALUE" help:"Those with a variable that fits, where * stands for anything. One that has stopped fitting by its turn is skipped."`
	Kind        []string          `group:"Targets" help:"Only those of these kinds. ConfigMaps, Secrets, sites and slots are selected only if named here."`

	Label       map[string]string `placeholder:"NAME=VALUE" mapsep:"none" help:"What to find its changes by, such as a ticket."`
	WaveBy      string            `xor:"order" placeholder:"TAG=FIRST,NEXT" help:"Go through the values of this Azure tag in turn, as in env=dev,staging,prod."`
	WaveByLabel string            `xor:"order" placeholder:"LABEL=FIRST,NEXT" help:"The same, for a Kubernetes label."`
	WaveWait    lifetime          `placeholder:"30m" help:"The time between two of those groups."`
	timingFlags
	paceFlags
}

func (f fleetFlags) listsTargets() bool { return f.Target != nil || f.TargetsFile != "" }

func (f fleetFlags) waveBy() (*client.WaveBy, error) {
	name, order, given := strings.Cut(f.WaveBy+f.WaveByLabel, "=")
	if name == "" && f.WaveWait == 0 {
		return nil, nil
	} else if !given {
		return nil, inputErrorf("give the order of the groups, as in --wave-by env=dev,staging,prod")
	}
	by := &client.WaveBy{Tag: name, WaitSeconds: int(f.WaveWait)}
	for value := range strings.SplitSeq(order, ",") {
		by.Order = append(by.Order, strings.TrimSpace(value))
	}
	if f.WaveByLabel != "" {
		by.Tag, by.Label = "", name
	}
	return by, nil
}

func (f fleetFlags) selector() *client.Selector {
	if f.Match+f.Has+f.UsesSecret+f.Where == "" && len(f.Tag)+len(f.KubeLabel)+len(f.Kind) == 0 {
		return nil
	}
	selector := &client.Selector{Pattern: f.Match, Tags: f.Tag, Labels: f.KubeLabel, HasVariable: f.Has, UsesSecret: f.UsesSecret, Kinds: f.Kind}
	if name, value, valued := strings.Cut(f.Where, "="); valued {
		selector.Where = &client.Where{Name: name, Value: &value}
	} else if name != "" {
		selector.Where = &client.Where{Name: name}
	}
	return selector
}

// changeOrRollOut makes a change if a target is given as an argument, and a rollout if the flags give some.
func (s *session) changeOrRollOut(target string, f fleetFlags, op client.Operation) error {
	req := client.ChangeRequest{Target: target, Operations: []client.Operation{op}, Labels: f.Label}
	switch many := f.selector() != nil || f.listsTargets(); {
	case target == "" && !many:
		return inputErrorf("name a target, or choose several with flags such as --uses-secret")
	case target == "":
		return s.rollOut(f, req)
	case many || f.Waves != nil || f.MaxFailures+f.WaveBy+f.WaveByLabel != "" || f.WaveWait != 0:
		return inputErrorf("give either one target, or the flags of a rollout")
	}
	return s.submit(f.changeFlags, f.timed(req))
}

func (s *session) rollOut(f fleetFlags, c client.ChangeRequest) (err error) {
	if f.Now {
		return errUrgentRollout
	}
	if c = f.timed(f.over(c)); f.Label != nil {
		c.Labels = f.Label
	}
	req := client.RolloutRequest{Targets: f.Target, Operations: c.Operations, Reason: c.Reason, Labels: c.Labels, Acknowledge: c.Acknowledge, Override: c.Override, HealthGate: c.HealthGate,
		Digest: c.Digest, NotBefore: c.NotBefore, ExpiresAfterSeconds: c.ExpiresAfterSeconds}
	if req.WaveBy, err = f.waveBy(); err != nil {
		return err
	}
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
		return inputErrorf("either list targets, with --target or --targets-file, or select them, with --match, --tag, --kube-label, --has, --where or --uses-secret")
	}
	if s.working("finding and reading the targets"); f.DryRun {
		return s.rolloutPlan(s.amend.PlanRollout(s.ctx, req))
	}
	params := &client.SubmitRolloutParams{IdempotencyKey: f.key()}
	return s.followRollout(f.NoWait || isAhead(c.NotBefore), func() (*http.Response, error) { return s.amend.SubmitRollout(s.ctx, params, req) })
}
