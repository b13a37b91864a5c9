package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/files/envfile"
	"github.com/amend/amend/internal/workload"
)

// This file has the commands that move variables between a target and files or scripts.

type envImport struct {
	Target    string `arg:"" predictor:"target"`
	File      string `arg:"" help:"A .env file, appsettings.json, local.settings.json, or a list from az or the portal; - for standard input."`
	Prune     bool   `help:"Also remove the container's variables that the file lacks."`
	Sensitive bool   `help:"Mask the values."`
	editFlags
}

func (e *envImport) Run(s *session) error {
	data, err := readBytes(e.File)
	var file envfile.File
	if err == nil {
		file, err = envfile.Parse(data)
	}
	if err != nil {
		return inputErrorf("%s: %w", e.File, err)
	}
	for _, w := range file.Warnings {
		s.note("warning: %s, %s", e.File, w.Detail)
	}
	if file.Masked != nil {
		s.note("%s has no value for %s, which will be left alone.", e.File, workload.List(file.Masked))
	}
	var ops []client.Operation
	for _, entry := range file.Entries {
		ops = append(ops, client.Operation{Op: client.OpEnvSet, Name: entry.Name, Value: entry.Value, SecretRef: entry.SecretRef,
			ValueFrom: workload.ToAPI[client.ValueFrom](entry.ValueFrom), Sensitive: e.Sensitive || entry.Sensitive})
	}
	if e.Prune {
		live, c, err := s.readContainer(listFlags{Target: e.Target, Container: e.Container})
		if err != nil {
			return err
		}
		for _, name := range envfile.Lacks(file, c.Env, func(v client.Variable) string { return v.Name }, isSite(live)) {
			ops = append(ops, client.Operation{Op: client.OpEnvRemove, Name: name})
		}
	}
	return atLines(s.edit(e.editFlags, e.Target, ops...), e.File, file.LineOf)
}

func isSite(live *client.LiveTarget) bool { return live.Platform == "appservice" }

// readContainer returns the container that a change would mean, with the variables that are in effect. Those of a Kubernetes Secret are its keys.
func (s *session) readContainer(f listFlags) (live *client.LiveTarget, c client.Container, err error) {
	if live, err = s.read(f); err != nil {
		return nil, c, err
	}
	var names []string
	for _, one := range live.Containers {
		if !one.Init || f.Container != "" {
			c, names = one, append(names, one.Name)
		}
	}
	if len(names) > 1 {
		return nil, c, inputErrorf("%s has the containers %s; name one with --container", live.Name, workload.List(names))
	} else if names == nil {
		for _, key := range live.Secrets {
			c.Env = append(c.Env, client.Variable{Name: key.Name, Masked: true})
		}
	}
	all := c.Env
	c.Env = nil
	for i, v := range all {
		if !slices.ContainsFunc(all[i+1:], func(later client.Variable) bool { return later.Name == v.Name }) {
			c.Env = append(c.Env, v)
		}
	}
	return live, c, nil
}

type revealFlags struct {
	listFlags
	Reveal bool   `help:"Read masked values too. It needs that right, and is logged."`
	Reason string `short:"m" help:"Why they are revealed, for the log."`
}

// unmask gives a masked variable its value, if the flags ask for that.
func (s *session) unmask(f revealFlags, live *client.LiveTarget, container string, v *client.Variable) error {
	if !v.Masked || !f.Reveal {
		return nil
	} else if f.At.at != nil {
		return inputErrorf("only a live value can be revealed, so --reveal does not go with --at")
	}
	revealed, err := client.Decode[client.Value](s.amend.RevealValue(s.ctx, live.ID, client.RevealRequest{Container: container, Name: v.Name, Reason: f.Reason}))
	if err != nil {
		return fmt.Errorf("%s: %w", v.Name, err)
	}
	v.Value = revealed.Value
	return nil
}

type envGet struct {
	revealFlags
	Name string `arg:"" predictor:"variable"`
}

func (e *envGet) Run(s *session) error {
	live, c, err := s.readContainer(e.listFlags)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(c.Env, func(v client.Variable) bool {
		return v.Name == e.Name || isSite(live) && strings.EqualFold(v.Name, e.Name)
	})
	if i < 0 {
		return fmt.Errorf("%s has no variable %q", live.Name, e.Name)
	}
	switch v, err := &c.Env[i], s.unmask(e.revealFlags, live, c.Name, &c.Env[i]); {
	case err != nil:
		return err
	case s.json:
		s.printJSON(v)
	case v.Value == nil && v.Masked:
		return fmt.Errorf("%s is masked; add --reveal", v.Name)
	case v.Value == nil:
		return fmt.Errorf("%s has no value of its own: it is %s", v.Name, describe(&client.Value{SecretRef: v.SecretRef, ValueFrom: v.ValueFrom}))
	default:
		printValue(*v.Value)
	}
	return nil
}

type envExport struct {
	revealFlags
	Format string `enum:"dotenv,json" default:"dotenv" help:"dotenv or json."`
}

func (e *envExport) Run(s *session) error {
	live, c, err := s.readContainer(e.listFlags)
	if err != nil {
		return err
	}
	entries, masked := []envfile.Entry{}, []string(nil)
	for _, v := range c.Env {
		if err := s.unmask(e.revealFlags, live, c.Name, &v); err != nil {
			return err
		}
		entry := envfile.NewEntry(workload.Setting{Name: v.Name, Value: v.Value, SecretRef: v.SecretRef, ValueFrom: workload.FromAPI[workload.Source](v.ValueFrom)})
		if entry.Sensitive = v.Masked; v.Masked && v.Value == nil {
			entry, masked = envfile.Entry{Name: v.Name, Masked: true}, append(masked, v.Name)
		}
		entries = append(entries, entry)
	}
	text := envfile.Dotenv(entries)
	if s.json || e.Format == "json" {
		text = envfile.JSON(entries)
	}
	if term.IsTerminal(int(os.Stdout.Fd())) {
		for line := range strings.Lines(text) {
			s.line("", "%s", strings.TrimSuffix(line, "\n"))
		}
	} else if _, err := fmt.Print(text); err != nil {
		return err
	}
	if masked != nil {
		s.note("Left out, because they are masked: %s. Add --reveal for their values.", workload.List(masked))
	}
	return nil
}
