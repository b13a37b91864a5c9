package appservice

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/workload"
)

const (
	appSettingsPath = "/config/appsettings"
	connectionsPath = "/config/connectionstrings"
)

// settings are the three things that a site's workload is made of, each with a call of its own.
type settings struct {
	app         map[string]*string
	connections map[string]connection
	healthPath  string
}

type connection struct {
	Value *string `json:"value"`
	Type  string  `json:"type"`
}

// plainSetting marks an app setting whose name is like a connection string's variable, so that it goes back to where it was.
var plainSetting = jsontext.Value(`{"appSetting":true}`)

func isConnection(v workload.Setting) bool {
	connectionType, _ := workload.ConnectionOf(v.Name)
	return connectionType != "" && v.Unknown == nil
}

// workload has each connection string as the variable that the process gets for it. One of a type that
// is not known, or whose variable is also an app setting, is left out, and so is never edited.
func (s settings) workload(name string) workload.Workload {
	c, taken := workload.Container{Name: container}, map[string]bool{}
	for name, value := range s.app {
		v := workload.Setting{Name: name, Value: value}
		if isConnection(v) {
			v.Unknown = plainSetting
		}
		c.Env, taken[strings.ToLower(name)] = append(c.Env, v), true
	}
	for name, entry := range s.connections {
		if variable := workload.ConnectionVariable(entry.Type, name); variable != "" && !taken[strings.ToLower(variable)] {
			c.Env = append(c.Env, workload.Setting{Name: variable, Value: entry.Value})
		}
	}
	if workload.SortByName(c.Env); s.healthPath != "" {
		c.Probes = []workload.Setting{*workload.HealthPath(s.healthPath)}
	}
	return workload.Workload{Name: name, IsSite: true, Containers: []workload.Container{c}}
}

// with returns the settings after some edits. Removals go first, since a connection string may come back with another type.
func (s settings) with(edits []workload.Edit) settings {
	edited := settings{app: map[string]*string{}, connections: map[string]connection{}, healthPath: s.healthPath}
	maps.Copy(edited.app, s.app)
	maps.Copy(edited.connections, s.connections)
	variables := slices.DeleteFunc(slices.Clone(edits), func(e workload.Edit) bool { return e.Key.Kind != workload.KindEnv })
	for _, e := range variables {
		if _, name := workload.ConnectionOf(e.Key.Name); e.Old() != nil && isConnection(*e.Old()) {
			delete(edited.connections, name)
		} else {
			delete(edited.app, e.Key.Name)
		}
	}
	for _, e := range edits {
		connectionType, name := workload.ConnectionOf(e.Key.Name)
		switch {
		case e.Key.Kind == workload.KindProbe && e.After == nil:
			edited.healthPath = ""
		case e.Key.Kind == workload.KindProbe:
			edited.healthPath = *e.After.Probe.HTTPGet.Path
		case e.After == nil:
		case isConnection(*e.After):
			edited.connections[name] = connection{Value: literal(e.After), Type: connectionType}
		default:
			edited.app[e.Key.Name] = literal(e.After)
		}
	}
	return edited
}

func literal(s *workload.Setting) *string {
	text, _ := s.Literal()
	return &text
}
