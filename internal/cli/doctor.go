package cli

import (
	"cmp"

	"github.com/amend/amend/client"
)

type doctor struct {
	Live      string `placeholder:"TARGET" predictor:"target" help:"Try, on this scratch app, what Amend assumes of its platform. The app is restarted, made to crash, and put back."`
	Yes       bool   `short:"y" help:"Do not ask before --live."`
	Container string `short:"c" help:"For --live, if the app has several."`
	Crash     string `placeholder:"NAME=VALUE" help:"For --live, a variable that makes the app crash. A Container App needs none."`
}

func (d *doctor) Run(s *session) error {
	if d.Live != "" {
		return d.tryLive(s)
	}
	s.working("listing each scope, and reading Amend's rights")
	checkup, err := client.Decode[client.Checkup](s.amend.GetDoctor(s.ctx))
	if err != nil {
		return err
	}
	if s.json {
		s.printJSON(checkup)
	} else {
		s.findings(checkup)
	}
	if !checkup.Ready {
		return exit(exitError)
	}
	return nil
}

func (p *printer) findings(checkup *client.Checkup) {
	for _, f := range checkup.Findings {
		p.line(map[string]string{"warning": yellow, "fault": red}[f.Level], "%-8s%s: %s", f.Level, f.Subject, f.Detail)
		if f.Remedy != "" {
			p.line("", "        %s: %s", cmp.Or(map[string]string{"note": "If you want that"}[f.Level], "To mend it"), f.Remedy)
		}
	}
	if checkup.Ready {
		p.line(green, "A change could be made.")
	} else {
		p.line(red, "Amend is not ready; mend each fault.")
	}
}
