package terraform

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

// ImportSeparator parts the target, the container and the name in an import id.
const ImportSeparator = "|"

// An exporter writes one target's code. What is masked becomes a variable.
type exporter struct {
	Live
	variables, code *hclwrite.File
	taken           map[string]bool
}

func newExporter(live Live) *exporter {
	return &exporter{Live: live, variables: hclwrite.NewEmptyFile(), code: hclwrite.NewEmptyFile(), taken: map[string]bool{}}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// identifier returns a new name for a resource or a variable.
func (x *exporter) identifier(namespace string, key workload.Key, more ...string) string {
	parts := []string{x.Name, key.Container, key.Name}
	if len(x.Target.Containers) == 1 {
		parts = []string{x.Name, key.Name}
	}
	base := strings.Trim(notInName.ReplaceAllString(strings.ToLower(strings.Join(append(parts, more...), "_")), "_"), "_")
	if !hclsyntax.ValidIdentifier(base) {
		base = "_" + base
	}
	name := base
	for n := 2; x.taken[namespace+name]; n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	x.taken[namespace+name] = true
	return name
}

// variable declares one for a masked part of a setting, and returns the reference to it.
func (x *exporter) variable(key workload.Key, part, valueType string, ephemeral bool) hclwrite.Tokens {
	name := x.identifier("var.", key, part)
	body := appendBlock(x.variables.Body(), "variable", name)
	body.SetAttributeRaw("type", hclwrite.TokensForIdentifier(valueType))
	if body.SetAttributeValue("sensitive", cty.True); ephemeral {
		body.SetAttributeValue("ephemeral", cty.True)
	}
	return reference("var", name)
}

// probeText writes a part of a probe that may have been redacted.
func (x *exporter) probeText(key workload.Key, part, value string) hclwrite.Tokens {
	if _, masked := x.Masked[key]; masked && value == secret.Redacted {
		return x.variable(key, part, "string", false)
	}
	return text(value)
}

func reference(root, name string) hclwrite.Tokens {
	return hclwrite.TokensForTraversal(hcl.Traversal{hcl.TraverseRoot{Name: root}, hcl.TraverseAttr{Name: name}})
}

func text(s string) hclwrite.Tokens { return hclwrite.TokensForValue(cty.StringVal(s)) }

func number[T int32 | int64](n T) hclwrite.Tokens {
	return hclwrite.TokensForValue(cty.NumberIntVal(int64(n)))
}

func appendBlock(parent *hclwrite.Body, kind string, labels ...string) *hclwrite.Body {
	body := parent.AppendNewBlock(kind, labels).Body()
	parent.AppendNewline()
	return body
}

func comment(body *hclwrite.Body, format string, args ...any) {
	body.AppendUnstructuredTokens(hclwrite.Tokens{{Type: hclsyntax.TokenComment, Bytes: fmt.Appendf(nil, "# "+format+"\n", args...)}})
}

// literal writes a variable's value, and warns of one that Terraform cannot hold exactly.
func literal(body *hclwrite.Body, value string) {
	if cty.NormalizeString(value) != value {
		comment(body, "Terraform normalises Unicode, so the next write of this value changes its bytes.")
	}
	body.SetAttributeRaw("value", text(value))
}

func (x *exporter) bytes() []byte {
	return append(bytes.TrimSpace(hclwrite.Format(append(x.variables.Bytes(), x.code.Bytes()...))), '\n')
}

// AzureRM returns the blocks that go inside each container of an azurerm_container_app or its job, or inside a site.
func AzureRM(live Live) ([]byte, error) {
	if live.IsSite {
		return azurermSite(live), nil
	} else if live.Target.Platform != "containerapps" {
		return nil, errors.New("azurerm has no resource for a workload that is not Azure's; export it as amend")
	}
	x := newExporter(live)
	for _, c := range live.Containers {
		comment(x.code.Body(), "Inside %s %q:", map[bool]string{false: "container", true: "init_container"}[c.Init], c.Name)
		for _, v := range c.Env {
			key, body := workload.Key{Container: c.Name, Kind: workload.KindEnv, Name: v.Name}, appendBlock(x.code.Body(), "env")
			body.SetAttributeRaw("name", text(v.Name))
			if value, isLiteral := v.Literal(); !isLiteral {
				body.SetAttributeRaw("secret_name", text(v.SecretRef))
			} else if v.Value == nil { // the server shows every other literal
				body.SetAttributeRaw("value", x.variable(key, "", "string", false))
			} else {
				literal(body, value)
			}
		}
		for _, p := range c.Probes {
			x.azurermProbe(workload.Key{Container: c.Name, Kind: workload.KindProbe, Name: p.Name}, p.Probe)
		}
	}
	return x.bytes(), nil
}

// azurermProbe spells out every timing, since azurerm's defaults are not Azure's.
func (x *exporter) azurermProbe(key workload.Key, p *workload.Probe) {
	if p.HTTPGet == nil && p.TCPSocket == nil {
		comment(x.code.Body(), "azurerm cannot express %s.", key)
		return
	}
	body := appendBlock(x.code.Body(), key.Name+"_probe")
	transport, host := "TCP", cmp.Or(p.TCPSocket, &workload.TCPSocket{}).Host
	if h := p.HTTPGet; h != nil {
		transport, host = strings.ToUpper(*cmp.Or(h.Scheme, new("HTTP"))), h.Host
	}
	body.SetAttributeRaw("transport", text(transport))
	body.SetAttributeRaw("port", number(p.Port().Number))
	if host != nil && *host != "" {
		body.SetAttributeRaw("host", text(*host))
	}
	if h := p.HTTPGet; h != nil {
		body.SetAttributeRaw("path", x.probeText(key, "path", *cmp.Or(h.Path, new("/"))))
	}
	body.SetAttributeRaw("initial_delay", number(*p.InitialDelaySeconds))
	body.SetAttributeRaw("interval_seconds", number(*p.PeriodSeconds))
	body.SetAttributeRaw("timeout", number(*p.TimeoutSeconds))
	if body.SetAttributeRaw("failure_count_threshold", number(*p.FailureThreshold)); key.Name == workload.Readiness {
		body.SetAttributeRaw("success_count_threshold", number(*p.SuccessThreshold))
	}
	if grace := p.TerminationGracePeriodSeconds; grace != nil {
		comment(body, "azurerm cannot set its terminationGracePeriodSeconds of %d.", *grace)
	}
	for _, header := range cmp.Or(p.HTTPGet, &workload.HTTPGet{}).HTTPHeaders {
		block := body.AppendNewBlock("header", nil).Body()
		block.SetAttributeRaw("name", text(header.Name))
		block.SetAttributeRaw("value", x.probeText(key, header.Name, header.Value))
	}
}
