package workload

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A HealthCheck is a container's, as ECS and Docker spell it. It stands for the liveness probe.
type HealthCheck struct {
	Command     []string       `json:"command"`
	Interval    *int32         `json:"interval,omitzero"`
	Timeout     *int32         `json:"timeout,omitzero"`
	Retries     *int32         `json:"retries,omitzero"`
	StartPeriod *int32         `json:"startPeriod,omitzero"`
	Unknown     jsontext.Value `json:",embed"`
}

// shell is what CMD-SHELL stands for.
var shell = []string{"/bin/sh", "-c"}

// PlainCommand returns a command without the CMD or CMD-SHELL that it may start with, so that it means the same on every platform.
func PlainCommand(command []string) []string {
	switch {
	case len(command) > 1 && command[0] == "CMD-SHELL":
		return slices.Concat(shell, command[1:])
	case len(command) > 0 && (command[0] == "CMD" || command[0] == "CMD-SHELL"):
		return command[1:]
	}
	return command
}

// Probe returns the check with every timing spelled out, since its defaults are not a probe's.
func (h HealthCheck) Probe() *Probe {
	p := &Probe{PeriodSeconds: new(or(h.Interval, 30)), TimeoutSeconds: new(or(h.Timeout, 5)), FailureThreshold: new(or(h.Retries, 3)),
		InitialDelaySeconds: new(or(h.StartPeriod, 0)), SuccessThreshold: new(int32(1)), Unknown: h.Unknown}
	if h.Command != nil {
		p.Exec = &Exec{Command: PlainCommand(h.Command)}
	}
	return p
}

// With returns the check that runs p, which is whole and has a command. What would not change is left as it is spelled.
func (h HealthCheck) With(p *Probe) HealthCheck {
	was, isNew := h.Probe(), h.Command == nil
	switch command := p.Exec.Command; {
	case !isNew && slices.Equal(command, was.Exec.Command):
	case len(command) > len(shell) && slices.Equal(command[:len(shell)], shell):
		h.Command = slices.Concat([]string{"CMD-SHELL"}, command[len(shell):])
	default:
		h.Command = slices.Concat([]string{"CMD"}, command)
	}
	set := func(field **int32, old, value *int32) {
		if *value == 0 {
			value = nil
		}
		if isNew || or(value, 0) != *old {
			*field = value
		}
	}
	set(&h.Interval, was.PeriodSeconds, p.PeriodSeconds)
	set(&h.Timeout, was.TimeoutSeconds, p.TimeoutSeconds)
	set(&h.Retries, was.FailureThreshold, p.FailureThreshold)
	set(&h.StartPeriod, was.InitialDelaySeconds, p.InitialDelaySeconds)
	if isNew {
		h.Unknown = p.Unknown
	}
	return h
}
