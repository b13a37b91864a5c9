package cli

import (
	"strings"

	"github.com/amend/amend/client"
)

type probeList struct{ listFlags }

func (p *probeList) Run(s *session) error {
	live, err := s.read(p.listFlags)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, c := range live.Containers {
		for i, probe := range []*client.Probe{c.Probes.Liveness, c.Probes.Readiness, c.Probes.Startup} {
			if probe != nil {
				rows = append(rows, []string{c.Name, []string{"liveness", "readiness", "startup"}[i], describe(&client.Value{Spec: probe})})
			}
		}
	}
	s.table(live, "CONTAINER PROBE SPEC", rows)
	return nil
}

type probeArgs struct {
	Target string           `arg:"" predictor:"target"`
	Probe  client.ProbeName `arg:"" enum:"liveness,readiness,startup" help:"One of: ${enum}."`
}

type probeSet struct {
	probeArgs
	Command []string `arg:"" optional:"" sep:"none" help:"After --, the command of an exec probe."`

	HTTP   *string  `name:"http" xor:"handler" placeholder:"PATH" help:"Request this path."`
	TCP    bool     `name:"tcp" xor:"handler" help:"Open a connection."`
	GRPC   bool     `name:"grpc" xor:"handler" help:"Call the gRPC health service."`
	Port   string   `help:"The handler's port, by number or name."`
	HTTPS  *bool    `name:"https" negatable:"" help:"With --http, set the scheme."`
	Header []string `placeholder:"NAME:VALUE" sep:"none" help:"With --http, replace the headers."`

	InitialDelaySeconds *int32
	PeriodSeconds       *int32
	TimeoutSeconds      *int32
	SuccessThreshold    *int32
	FailureThreshold    *int32
	Replace             bool `help:"Start from nothing instead of the existing probe."`
	editFlags
}

func (p *probeSet) Run(s *session) error {
	spec := client.ProbeSpec{InitialDelaySeconds: p.InitialDelaySeconds, PeriodSeconds: p.PeriodSeconds, TimeoutSeconds: p.TimeoutSeconds,
		SuccessThreshold: p.SuccessThreshold, FailureThreshold: p.FailureThreshold}
	if len(p.Command) > 0 {
		spec.Exec = &client.ExecHandler{Command: p.Command}
	}
	switch port := client.ParsePort(p.Port); {
	case p.HTTP != nil:
		spec.HTTPGet = &client.HTTPGetHandler{Path: p.HTTP, Port: port}
		if p.HTTPS != nil {
			spec.HTTPGet.Scheme = map[bool]client.HTTPGetHandlerScheme{false: "HTTP", true: "HTTPS"}[*p.HTTPS]
		}
		for _, header := range p.Header {
			name, value, _ := strings.Cut(header, ":")
			spec.HTTPGet.HTTPHeaders = append(spec.HTTPGet.HTTPHeaders, client.HTTPHeader{Name: name, Value: strings.TrimSpace(value)})
		}
	case p.HTTPS != nil || len(p.Header) > 0:
		return inputErrorf("--https and --header go with --http")
	case p.TCP:
		spec.TCPSocket = &client.TCPSocketHandler{Port: port}
	case p.GRPC:
		spec.Grpc = &client.GRPCHandler{Port: port}
	case port != nil:
		return inputErrorf("--port goes with --http, --tcp or --grpc")
	}
	return s.edit(p.editFlags, p.Target, client.Operation{Op: client.OpProbeSet, Probe: p.Probe, Spec: &spec, Replace: p.Replace})
}

type probeRemove struct {
	probeArgs
	editFlags
}

func (p *probeRemove) Run(s *session) error {
	return s.edit(p.editFlags, p.Target, client.Operation{Op: client.OpProbeRemove, Probe: p.Probe})
}
