// Package cli is the amend command. It reaches the server only through the public client.
package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"

	"github.com/alecthomas/kong"
	completion "github.com/jotaen/kong-completion"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/cli/signin"
	"github.com/amend/amend/internal/version"
)

// The exit codes are part of the interface: pipelines branch on them.
const (
	exitError      = 1
	exitUsage      = 2
	exitRefused    = 3
	exitConflict   = 4
	exitRolledBack = 5
	exitFailed     = 6
	exitStopped    = 7
	exitUnknown    = 8
)

const description = `Change one variable, probe or secret of a live workload, and nothing else.

Exit codes: 0 done, 1 error, 2 usage, 3 refused, 4 conflict, 5 rolled back, 6 failed, 7 cancelled or rejected, 8 not known until apply.`

const defaultURL = "http://127.0.0.1:8080"

type globals struct {
	URL        string `env:"AMEND_URL" default:"${url}" help:"The server."`
	Token      string `env:"AMEND_TOKEN" help:"A bearer token. Without one: a local server's own, GitHub Actions', or your Azure login's."`
	Audience   string `env:"AMEND_AUDIENCE" help:"What to address a GitHub or Azure token to. For GitHub the default is amend."`
	OnBehalfOf string `help:"Whom you are acting for."`
	JSON       bool   `name:"json" help:"Print the server's reply as JSON."`
}

type commands struct {
	globals
	Version kong.VersionFlag `help:"Print the version."`

	Env struct {
		List    envList    `cmd:"" help:"Show a target's variables."`
		Get     envGet     `cmd:"" help:"Print one variable's value."`
		Set     envSet     `cmd:"" help:"Set variables."`
		Unset   envUnset   `cmd:"" help:"Remove variables."`
		Replace envReplace `cmd:"" help:"Replace text inside values."`
		Import  envImport  `cmd:"" help:"Set the variables of a .env or JSON file."`
		Export  envExport  `cmd:"" help:"Print a file that env import reads back unchanged."`
	} `cmd:"" help:"Variables."`
	Probe struct {
		List   probeList   `cmd:"" help:"Show a target's probes."`
		Set    probeSet    `cmd:"" help:"Change a probe, keeping what is not named."`
		Remove probeRemove `cmd:"" help:"Remove a probe."`
	} `cmd:"" help:"Probes."`
	Secret struct {
		List   secretList   `cmd:"" help:"Show a target's secrets and what uses each, but no value."`
		Users  secretUsers  `cmd:"" help:"List the targets that use a secret."`
		Set    secretSet    `cmd:"" help:"Set a secret on one target or on many, and restart what uses it."`
		Remove secretRemove `cmd:"" help:"Remove a secret that nothing uses."`
	} `cmd:"" help:"Secrets."`
	Doctor  doctor  `cmd:"" help:"Say whether a change could be made, and how to mend what is wrong."`
	Status  status  `cmd:"" help:"Show a target's health, what is under way, and what just happened."`
	Undo    undo    `cmd:"" help:"Revert the latest change that is in place on a target."`
	Pause   pause   `cmd:"" help:"Stop writing to one target, or to all."`
	Resume  pause   `cmd:"" help:"Start writing again."`
	Abandon abandon `cmd:"" help:"Give up on a target's open write, and undo nothing."`
	Reveal  reveal  `cmd:"" help:"Print a masked variable or probe. It is logged."`
	Restart restart `cmd:"" help:"Restart one target or many, and prove that they come back."`
	Apply   apply   `cmd:"" help:"Submit a change from a JSON or YAML file."`
	Targets targets `cmd:"" help:"List the targets."`
	Find    find    `cmd:"" help:"Search every target's variables, secrets or probes."`
	Compare compare `cmd:"" help:"Put whole environments side by side."`
	Promote promote `cmd:"" help:"Make one target's variables and probes like another's."`
	History history `cmd:"" help:"List changes, rollouts, outside edits and deploys, newest first."`
	Show    show    `cmd:"" help:"Show a change or a rollout."`
	Revert  revert  `cmd:"" help:"Undo a change with a new one."`
	Cancel  cancel  `cmd:"" help:"Stop a change, rolling it back if it has been written."`
	Extend  extend  `cmd:"" help:"Move the time at which a change or a rollout expires."`
	Keep    keep    `cmd:"" help:"Keep a change or a rollout that was to expire."`
	Approve approve `cmd:"" help:"Approve someone else's change."`
	Reject  reject  `cmd:"" help:"Reject a change that awaits approval."`
	Blame   blame   `cmd:"" help:"Show who last set each variable and probe."`
	Diff    diff    `cmd:"" help:"Compare two times or two targets."`
	Restore restore `cmd:"" help:"Bring a target back to how it was."`
	Drift   drift   `cmd:"" help:"List edits that were made outside Amend."`
	Reapply reapply `cmd:"" help:"Make a change again."`
	Watch   watch   `cmd:"" help:"Follow the log."`
	Audit   struct {
		Verify auditVerify `cmd:"" help:"Check the whole log, and that it extends what was checked before."`
		Erase  erase       `cmd:"" help:"Erase the stored values of a variable or probe."`
	} `cmd:"" help:"The log."`
	Rollout struct {
		Start   rolloutStart  `cmd:"" help:"Make one change on many targets, in waves."`
		List    rolloutList   `cmd:"" help:"List rollouts, newest first."`
		Show    rolloutShow   `cmd:"" help:"Show a rollout."`
		Pause   rolloutSteer  `cmd:"" help:"Start on no more targets until it is resumed."`
		Resume  rolloutSteer  `cmd:"" help:"Carry on."`
		Cancel  rolloutSteer  `cmd:"" help:"Stop for good, keeping what has been done."`
		Approve rolloutSteer  `cmd:"" help:"Approve someone else's rollout."`
		Reject  rolloutSteer  `cmd:"" help:"Reject a rollout that awaits approval."`
		Revert  rolloutRevert `cmd:"" help:"Undo a rollout with a new one."`
	} `cmd:"" help:"Rollouts."`
	TF struct {
		Targets tfTargets `cmd:"" help:"Record which targets a state owns."`
		Check   tfCheck   `cmd:"" help:"Fail if a plan would undo something that was set through Amend."`
		Export  tfExport  `cmd:"" help:"Print a target's variables and probes as Terraform code."`
	} `cmd:"" name:"tf" help:"Terraform and OpenTofu."`
	Completion completion.Completion `cmd:"" help:"Print the line that turns on shell completion."`
}

// A session is what each command runs with.
type session struct {
	ctx   context.Context
	amend *client.Client
	*printer
}

// An exit ends the command with a code, after all has been said.
type exit int

func (e exit) Error() string { return fmt.Sprint("exit ", int(e)) }

// An inputError is a fault in what the user typed or in their file.
type inputError struct{ error }

func inputErrorf(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

// Run runs one command and returns its exit code.
func Run(ctx context.Context, args []string) int {
	var cli commands
	parser := kong.Must(&cli, kong.Name("amend"), kong.Description(description),
		kong.Vars{"url": defaultURL, "version": "Amend " + version.String()}, kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
	completion.Register(parser, predictors(ctx))
	parsed, err := parser.Parse(asFlags(args))
	if err != nil {
		fmt.Fprintf(os.Stderr, "amend: %v; see amend help\n", err)
		return exitUsage
	}
	s := &session{ctx: ctx, printer: newPrinter(cli.JSON)}
	defer s.progress("")
	s.amend, err = signin.Connect(signin.Options{URL: cli.URL, Token: cli.Token, Audience: cli.Audience, OnBehalfOf: cli.OnBehalfOf,
		Unreachable: func() { s.progress("cannot reach " + cli.URL) }})
	if err != nil {
		return s.report(inputError{err})
	} else if err := s.completeID(parsed); err != nil {
		return s.report(err)
	}
	return s.report(parsed.Run(s))
}

// asFlags takes "help" and "version" as commands too.
func asFlags(args []string) []string {
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help" || args[0] == "version":
		return append(slices.Clone(args[1:]), "--"+args[0])
	}
	return args
}

func (s *session) report(err error) int {
	if code, said := errors.AsType[exit](err); err == nil || said {
		return int(code)
	}
	if s.progress(""); errors.Is(err, context.Canceled) {
		err = errors.New("stopped; anything that the server had accepted carries on, and shows in amend history")
	}
	problem, answered := errors.AsType[*client.Problem](err)
	if answered && s.json {
		s.printJSON(problem)
	}
	fmt.Fprintln(os.Stderr, "amend:", printable(err.Error()))
	switch _, typed := errors.AsType[inputError](err); {
	case typed:
		return exitUsage
	case !answered || problem.Status >= http.StatusInternalServerError:
		return exitError
	case problem.Status == http.StatusPreconditionFailed || problem.Code == "expect_failed":
		return exitConflict
	}
	for _, field := range problem.Errors[min(1, len(problem.Errors)):] {
		fmt.Fprintln(os.Stderr, "      ", printable(field.Pointer+": "+field.Detail))
	}
	return exitRefused
}
