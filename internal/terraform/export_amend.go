package terraform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

// Resources returns an amend_env or an amend_probe for each setting, with the block that imports it.
func Resources(live Live) []byte {
	x := newExporter(live)
	for _, edit := range workload.Diff(workload.Workload{}, live.Workload) {
		key, s := edit.Key, edit.After
		if s.ValueFrom != nil && SecretRef(s) == "" {
			comment(x.code.Body(), "amend_env cannot express the valueFrom of %s.", key)
			x.code.Body().AppendNewline()
			continue
		}
		resourceType := "amend_" + string(key.Kind)
		name := x.identifier(resourceType, key)
		imports := appendBlock(x.code.Body(), "import")
		imports.SetAttributeRaw("to", reference(resourceType, name))
		imports.SetAttributeRaw("id", text(strings.Join([]string{live.Target.Ref, key.Container, key.Name}, ImportSeparator)))

		body := appendBlock(x.code.Body(), "resource", resourceType, name)
		body.SetAttributeRaw("target", text(live.Target.Ref))
		if key.Container != "" { // a ConfigMap has none
			body.SetAttributeRaw("container", text(key.Container))
		}
		if s.Probe != nil {
			x.amendProbe(body, key, s.Probe)
			continue
		}
		body.SetAttributeRaw("name", text(key.Name))
		if value, isLiteral := s.Literal(); !isLiteral {
			body.SetAttributeRaw("secret_ref", text(SecretRef(s)))
		} else if _, masked := live.Masked[key]; masked {
			body.SetAttributeRaw("value_wo", x.variable(key, "", "string", true))
			body.SetAttributeRaw("value_wo_version", number(int32(1)))
		} else {
			literal(body, value)
		}
	}
	return x.bytes()
}

// An object is written with its members in the order that they are added.
type object []hclwrite.ObjectAttrTokens

func (o object) with(name string, value hclwrite.Tokens) object {
	return append(o, hclwrite.ObjectAttrTokens{Name: hclwrite.TokensForIdentifier(name), Value: value})
}

func (o object) withText(name string, value *string) object {
	if value == nil || *value == "" {
		return o
	}
	return o.with(name, text(*value))
}

func (x *exporter) amendProbe(body *hclwrite.Body, key workload.Key, p *workload.Probe) {
	body.SetAttributeRaw("type", text(key.Name))
	var handler object
	if port := p.Port(); port != nil && port.Name != "" {
		handler = handler.with("port", text(port.Name))
	} else if port != nil && port.Number != 0 {
		handler = handler.with("port", number(port.Number))
	}
	switch _, masked := x.Masked[key]; {
	case p.Exec != nil && masked && slices.Equal(p.Exec.Command, []string{secret.Redacted}):
		body.SetAttributeRaw("command", x.variable(key, "command", "list(string)", false))
	case p.Exec != nil:
		var words []hclwrite.Tokens
		for _, word := range p.Exec.Command {
			words = append(words, text(word))
		}
		body.SetAttributeRaw("command", hclwrite.TokensForTuple(words))
	case p.HTTPGet != nil:
		h := p.HTTPGet
		handler = handler.with("path", x.probeText(key, "path", *cmp.Or(h.Path, new("/")))).withText("scheme", h.Scheme).withText("host", h.Host)
		var headers []hclwrite.Tokens
		for _, header := range h.HTTPHeaders {
			headers = append(headers, hclwrite.TokensForObject(object{}.with("name", text(header.Name)).with("value", x.probeText(key, header.Name, header.Value))))
		}
		if headers != nil {
			handler = handler.with("headers", hclwrite.TokensForTuple(headers))
		}
		body.SetAttributeRaw("http_get", hclwrite.TokensForObject(handler))
	case p.TCPSocket != nil:
		body.SetAttributeRaw("tcp_socket", hclwrite.TokensForObject(handler.withText("host", p.TCPSocket.Host)))
	case p.GRPC != nil:
		body.SetAttributeRaw("grpc", hclwrite.TokensForObject(handler.withText("service", p.GRPC.Service)))
	}
	if x.IsSite {
		return
	}
	body.SetAttributeRaw("initial_delay_seconds", number(*p.InitialDelaySeconds))
	body.SetAttributeRaw("period_seconds", number(*p.PeriodSeconds))
	body.SetAttributeRaw("timeout_seconds", number(*p.TimeoutSeconds))
	body.SetAttributeRaw("success_threshold", number(*p.SuccessThreshold))
	body.SetAttributeRaw("failure_threshold", number(*p.FailureThreshold))
	if grace := p.TerminationGracePeriodSeconds; grace != nil {
		body.SetAttributeRaw("termination_grace_period_seconds", number(*grace))
	}
}
