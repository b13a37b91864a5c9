package terraform

import (
	"cmp"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/workload"
)

// azurermSite returns what goes inside one of azurerm's web or function apps.
func azurermSite(live Live) []byte {
	x := newExporter(live)
	c, code := live.Containers[0], x.code.Body()
	valueOf := func(v workload.Setting) hclwrite.Tokens {
		if v.Value == nil { // the server shows every other one
			return x.variable(workload.Key{Container: c.Name, Kind: workload.KindEnv, Name: v.Name}, "", "string", false)
		}
		return text(*v.Value)
	}
	var settings []hclwrite.ObjectAttrTokens
	var connections []workload.Setting
	for _, v := range c.Env {
		if connectionType, _ := workload.ConnectionOf(v.Name); connectionType != "" {
			connections = append(connections, v)
		} else if attribute := owner.SiteAttribute(v.Name); attribute != "" {
			comment(code, "%q is left out, since azurerm makes it from %s.", v.Name, attribute)
		} else {
			settings = append(settings, hclwrite.ObjectAttrTokens{Name: text(v.Name), Value: valueOf(v)})
		}
	}
	code.SetAttributeRaw("app_settings", hclwrite.TokensForObject(settings))
	code.AppendNewline()
	for _, v := range connections {
		connectionType, name := workload.ConnectionOf(v.Name)
		body := appendBlock(code, "connection_string")
		body.SetAttributeRaw("name", text(name))
		body.SetAttributeRaw("type", text(cmp.Or(map[string]string{"ApiHub": "APIHub"}[connectionType], connectionType)))
		body.SetAttributeRaw("value", valueOf(v))
	}
	for _, p := range c.Probes {
		body := appendBlock(code, "site_config")
		body.SetAttributeRaw("health_check_path", x.probeText(workload.Key{Container: c.Name, Kind: workload.KindProbe, Name: p.Name}, "path", *p.Probe.HTTPGet.Path))
		failures := cmp.Or(live.Get(workload.Key{Container: c.Name, Kind: workload.KindEnv, Name: owner.PingFailures}), &workload.Setting{})
		body.SetAttributeRaw("health_check_eviction_time_in_min", text(*cmp.Or(failures.Value, new("10")))) // azurerm wants it with a path
	}
	return x.bytes()
}
