package provider

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/int32validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int32default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/workload"
)

var portPattern = regexp.MustCompile(`^([1-9][0-9]{0,4}|[a-z0-9-]*[a-z][a-z0-9-]*)$`)

func probeSchema() schema.Schema {
	timing := func(least, fallback int32) schema.Attribute {
		return schema.Int32Attribute{Optional: true, Computed: true, Default: int32default.StaticInt32(fallback), Validators: []validator.Int32{int32validator.AtLeast(least)}}
	}
	port := schema.StringAttribute{Required: true, Description: "A number or, on Kubernetes, a name.",
		Validators: []validator.String{stringvalidator.RegexMatches(portPattern, "must be a port's number or name")}}
	text := schema.StringAttribute{Optional: true, Validators: notEmpty}
	return schema.Schema{Description: "One whole probe of a workload.", Attributes: withShared(map[string]schema.Attribute{
		"type": schema.StringAttribute{Required: true, PlanModifiers: replaces,
			Validators: []validator.String{stringvalidator.OneOf(workload.ProbeNames...)}},
		"command": schema.ListAttribute{ElementType: types.StringType, Optional: true, Description: "The program and its arguments. No shell is involved.",
			Validators: []validator.List{listvalidator.SizeAtLeast(1), listvalidator.NoNullValues(),
				listvalidator.ExactlyOneOf(path.MatchRoot("http_get"), path.MatchRoot("tcp_socket"), path.MatchRoot("grpc"))}},
		"http_get": schema.SingleNestedAttribute{Optional: true, Attributes: map[string]schema.Attribute{
			"port": schema.StringAttribute{Optional: true, Description: port.Description + " A site has none.", Validators: port.Validators}, "host": text,
			"path": schema.StringAttribute{Optional: true, Computed: true, Default: stringdefault.StaticString("/"), Validators: notEmpty},
			"scheme": schema.StringAttribute{Optional: true, Computed: true, Default: stringdefault.StaticString("HTTP"),
				Validators: []validator.String{stringvalidator.OneOf("HTTP", "HTTPS")}},
			"headers": schema.ListNestedAttribute{Optional: true, Validators: []validator.List{listvalidator.SizeAtLeast(1)},
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"name": schema.StringAttribute{Required: true}, "value": schema.StringAttribute{Required: true, Sensitive: true}}}},
		}},
		"tcp_socket": schema.SingleNestedAttribute{Optional: true, Attributes: map[string]schema.Attribute{"port": port, "host": text}},
		"grpc":       schema.SingleNestedAttribute{Optional: true, Attributes: map[string]schema.Attribute{"port": port, "service": text}},

		"initial_delay_seconds": timing(0, 0), "period_seconds": timing(1, 10), "timeout_seconds": timing(1, 1),
		"success_threshold": timing(1, 1), "failure_threshold": timing(1, 3),
		"termination_grace_period_seconds": schema.Int64Attribute{Optional: true, Validators: []validator.Int64{int64validator.AtLeast(1)}},
	})}
}

type probeModel struct {
	setting
	Type types.String `tfsdk:"type"`
	probeSpec
}

type probeSpec struct {
	Command   []string   `tfsdk:"command"`
	HTTPGet   *httpGet   `tfsdk:"http_get"`
	TCPSocket *tcpSocket `tfsdk:"tcp_socket"`
	GRPC      *grpc      `tfsdk:"grpc"`

	Delay     *int32 `tfsdk:"initial_delay_seconds"`
	Period    *int32 `tfsdk:"period_seconds"`
	Timeout   *int32 `tfsdk:"timeout_seconds"`
	Successes *int32 `tfsdk:"success_threshold"`
	Failures  *int32 `tfsdk:"failure_threshold"`
	Grace     *int64 `tfsdk:"termination_grace_period_seconds"`
}

type httpGet struct {
	Port    types.String `tfsdk:"port"`
	Path    string       `tfsdk:"path"`
	Scheme  string       `tfsdk:"scheme"`
	Host    types.String `tfsdk:"host"`
	Headers []header     `tfsdk:"headers"`
}

type header struct {
	Name  string `tfsdk:"name"`
	Value string `tfsdk:"value"`
}

type tcpSocket struct {
	Port string       `tfsdk:"port"`
	Host types.String `tfsdk:"host"`
}

type grpc struct {
	Port    string       `tfsdk:"port"`
	Service types.String `tfsdk:"service"`
}

func (m *probeModel) name() *types.String { return &m.Type }

func (m *probeModel) operation() (client.Operation, client.Expect) {
	spec := &client.ProbeSpec{PeriodSeconds: m.Period, TimeoutSeconds: m.Timeout, SuccessThreshold: m.Successes, FailureThreshold: m.Failures, TerminationGracePeriodSeconds: m.Grace}
	if *m.Delay > 0 { // Azure's published range starts at 1
		spec.InitialDelaySeconds = m.Delay
	}
	switch {
	case m.HTTPGet != nil:
		h := m.HTTPGet
		spec.HTTPGet = &client.HTTPGetHandler{Port: client.ParsePort(h.Port.ValueString()), Path: &h.Path, Scheme: client.HTTPGetHandlerScheme(h.Scheme), Host: h.Host.ValueStringPointer()}
		for _, sent := range h.Headers {
			spec.HTTPGet.HTTPHeaders = append(spec.HTTPGet.HTTPHeaders, client.HTTPHeader(sent))
		}
	case m.TCPSocket != nil:
		spec.TCPSocket = &client.TCPSocketHandler{Port: client.ParsePort(m.TCPSocket.Port), Host: m.TCPSocket.Host.ValueStringPointer()}
	case m.GRPC != nil:
		spec.Grpc = &client.GRPCHandler{Port: client.ParsePort(m.GRPC.Port), Service: m.GRPC.Service.ValueStringPointer()}
	default:
		spec.Exec = &client.ExecHandler{Command: m.Command}
	}
	return client.Operation{Op: client.OpProbeSet, Probe: client.ProbeName(m.Type.ValueString()), Spec: spec, Replace: true}, client.Expect{Spec: spec}
}

// show leaves a port that was left out to the platform, and keeps ECS's spelling of a command.
func (m *probeModel) show(live *workload.Setting) {
	leftOut, command := m.HTTPGet != nil && m.HTTPGet.Port.IsNull(), m.Command
	if m.probeSpec = specOf(live.Probe); m.HTTPGet != nil && (leftOut || live.Probe.HTTPGet.Port == workload.Port{}) {
		m.HTTPGet.Port = types.StringNull()
	} else if slices.Equal(workload.PlainCommand(command), m.Command) {
		m.Command = command
	}
}

func (m *probeModel) obscure(redacted *workload.Setting) { m.show(redacted) }

func specOf(p *workload.Probe) probeSpec {
	spec := probeSpec{Delay: p.InitialDelaySeconds, Period: p.PeriodSeconds, Timeout: p.TimeoutSeconds,
		Successes: p.SuccessThreshold, Failures: p.FailureThreshold, Grace: p.TerminationGracePeriodSeconds}
	given := cmp.Or(p.Port(), &workload.Port{})
	port := cmp.Or(given.Name, strconv.Itoa(int(given.Number)))
	switch {
	case p.Exec != nil:
		spec.Command = p.Exec.Command
	case p.HTTPGet != nil:
		h := p.HTTPGet
		spec.HTTPGet = &httpGet{Port: types.StringValue(port), Path: *cmp.Or(h.Path, new("/")), Scheme: strings.ToUpper(*cmp.Or(h.Scheme, new("HTTP"))), Host: orNull(h.Host)}
		for _, sent := range h.HTTPHeaders {
			spec.HTTPGet.Headers = append(spec.HTTPGet.Headers, header{Name: sent.Name, Value: sent.Value})
		}
	case p.TCPSocket != nil:
		spec.TCPSocket = &tcpSocket{Port: port, Host: orNull(p.TCPSocket.Host)}
	case p.GRPC != nil:
		spec.GRPC = &grpc{Port: port, Service: orNull(p.GRPC.Service)}
	}
	return spec
}
