package containerapps

import (
	"maps"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/workload"
)

// A container stays raw JSON, so that fields newer than Amend survive a write.
type container map[string]jsontext.Value

type variable struct {
	Name      string         `json:"name"`
	Value     *string        `json:"value,omitzero"`
	SecretRef string         `json:"secretRef,omitzero"`
	Unknown   jsontext.Value `json:",embed"`
}

// probe is one entry of ARM's list, whose type is "Liveness", "Readiness" or "Startup".
type probe struct {
	Type string `json:"type"`
	workload.Probe
}

func (c container) decode() (workload.Container, error) {
	var out workload.Container
	var env []variable
	var probes []probe
	for _, field := range []struct {
		name string
		into any
	}{{"name", &out.Name}, {"env", &env}, {"probes", &probes}} {
		if raw, ok := c[field.name]; ok {
			if err := json.Unmarshal(raw, field.into); err != nil {
				return out, err
			}
		}
	}
	for _, v := range env {
		out.Env = append(out.Env, workload.Setting{Name: v.Name, Value: v.Value, SecretRef: v.SecretRef, Unknown: v.Unknown})
	}
	for _, p := range probes {
		out.Probes = append(out.Probes, workload.Setting{Name: strings.ToLower(p.Type), Probe: &p.Probe})
	}
	return out, nil
}

// edited returns c, which decodes to was, with the variables and probes of now.
func (c container) edited(was, now workload.Container) container {
	c = maps.Clone(c)
	if !workload.Identical(was.Env, now.Env) {
		c["env"] = platform.Splice(c["env"], was.Env, now.Env, func(s workload.Setting) variable {
			return variable{Name: s.Name, Value: s.Value, SecretRef: s.SecretRef, Unknown: s.Unknown}
		})
	}
	if !workload.Identical(was.Probes, now.Probes) {
		c["probes"] = platform.Splice(c["probes"], was.Probes, now.Probes, func(s workload.Setting) probe {
			return probe{Type: strings.ToUpper(s.Name[:1]) + s.Name[1:], Probe: *s.Probe}
		})
	}
	return c
}
