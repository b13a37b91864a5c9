package ecs

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// An object is JSON whose members pass through untouched, unless they are replaced.
type object map[string]jsontext.Value

// A definition is one revision of a task definition.
type definition struct {
	arn, family, executionRole, taskRole string
	fields                               object
	tags                                 []jsontext.Value
	containers                           []container
}

type container struct {
	Name        string                `json:"name"`
	Image       string                `json:"image"`
	Essential   *bool                 `json:"essential"`
	Environment []entry               `json:"environment"`
	Secrets     []entry               `json:"secrets"`
	Files       []jsontext.Value      `json:"environmentFiles"`
	HealthCheck *workload.HealthCheck `json:"healthCheck"`
	DependsOn   []dependency          `json:"dependsOn"`

	fields object
}

type dependency struct {
	Container string `json:"containerName"`
	Condition string `json:"condition"`
}

// An entry is a variable, or in secrets a reference.
type entry struct {
	Name      string         `json:"name"`
	Value     *string        `json:"value,omitzero"`
	ValueFrom string         `json:"valueFrom,omitzero"`
	Unknown   jsontext.Value `json:",embed"`
}

// readOnly are the fields that ECS adds to a revision, and does not take.
var readOnly = []string{"compatibilities", "deleteRequestedAt", "deregisteredAt", "registeredAt", "registeredBy", "requiresAttributes", "revision", "status", "taskDefinitionArn"}

// definition fetches a revision by its ARN, or a family's latest by the family's name.
func (c *client) definition(ctx context.Context, name string) (d definition, _ error) {
	var reply struct {
		Fields object           `json:"taskDefinition"`
		Tags   []jsontext.Value `json:"tags"`
	}
	if err := c.call(ctx, describeDefinition, request{TaskDefinition: name, Include: withTags}, &reply); err != nil {
		return d, err
	}
	d.fields = reply.Fields
	for field, text := range map[string]*string{"taskDefinitionArn": &d.arn, "family": &d.family, "executionRoleArn": &d.executionRole, "taskRoleArn": &d.taskRole} {
		_ = json.Unmarshal(d.fields[field], text) // one that is absent stays empty
	}
	d.tags = slices.DeleteFunc(reply.Tags, func(raw jsontext.Value) bool { // AWS sets these itself, and refuses them from others
		var t tag
		return json.Unmarshal(raw, &t) == nil && strings.HasPrefix(strings.ToLower(t.Key), "aws:")
	})
	var raw []object
	if list := d.fields["containerDefinitions"]; json.Unmarshal(list, &raw) != nil || json.Unmarshal(list, &d.containers) != nil {
		return d, &remote.Error{Class: remote.Denied, Code: "target_unreadable", Detail: name + " has containers in a form that Amend does not know"}
	}
	for i := range raw {
		d.containers[i].fields = raw[i]
	}
	return d, nil
}

func settingsOf(entries []entry) (settings []workload.Setting) {
	for _, e := range entries {
		settings = append(settings, workload.Setting{Name: e.Name, Value: e.Value, SecretRef: e.ValueFrom, Unknown: e.Unknown})
	}
	return settings
}

func (c container) probes() []workload.Setting {
	if c.HealthCheck == nil || c.HealthCheck.Command == nil {
		return nil
	}
	return []workload.Setting{{Name: workload.Liveness, Probe: c.HealthCheck.Probe()}}
}

// workload sorts the variables, since ECS gives them back in any order. A container that another waits to see finish is an init container.
func (d definition) workload(name string) workload.Workload {
	w := workload.Workload{Name: name, Unordered: true, ProbeDefaults: workload.HealthCheck{}.Probe()}
	for _, c := range d.containers {
		env := settingsOf(slices.Concat(c.Environment, c.Secrets))
		workload.SortByName(env)
		w.Containers = append(w.Containers, workload.Container{Name: c.Name, Env: env, Probes: c.probes(), Init: slices.ContainsFunc(d.containers, func(other container) bool {
			return slices.Contains(other.DependsOn, dependency{c.Name, "COMPLETE"}) || slices.Contains(other.DependsOn, dependency{c.Name, "SUCCESS"})
		})})
	}
	return w
}

// registration returns the request for a revision that has the desired variables and probes, and all else as this one does.
func (d definition) registration(desired workload.Workload) object {
	body := maps.Clone(d.fields)
	maps.DeleteFunc(body, func(field string, _ jsontext.Value) bool { return slices.Contains(readOnly, field) })
	var containers []object
	for _, c := range d.containers {
		containers = append(containers, c.with(*desired.Container(c.Name)))
	}
	if body["containerDefinitions"] = encode(containers); len(d.tags) > 0 { // ECS refuses an empty list
		body["tags"] = encode(d.tags)
	}
	return body
}

func (c container) with(desired workload.Container) object {
	fields := maps.Clone(c.fields)
	for field, entries := range map[string][]entry{"environment": c.Environment, "secrets": c.Secrets} {
		was := settingsOf(entries)
		now := slices.DeleteFunc(slices.Clone(desired.Env), func(s workload.Setting) bool { return (s.SecretRef != "") != (field == "secrets") })
		place := func(s workload.Setting) uint { // a new one goes last
			return uint(slices.IndexFunc(was, func(old workload.Setting) bool { return old.Name == s.Name })) //nolint:gosec // -1 is meant to wrap
		}
		switch slices.SortStableFunc(now, func(a, b workload.Setting) int { return cmp.Compare(place(a), place(b)) }); {
		case workload.Identical(was, now):
		case len(now) == 0 && field == "secrets":
			delete(fields, field)
		default:
			fields[field] = platform.Splice(fields[field], was, now, entryOf)
		}
	}
	switch {
	case workload.Identical(c.probes(), desired.Probes):
	case len(desired.Probes) == 0:
		delete(fields, "healthCheck")
	default:
		fields["healthCheck"] = encode(cmp.Or(c.HealthCheck, &workload.HealthCheck{}).With(desired.Probes[0].Probe))
	}
	return fields
}

func entryOf(s workload.Setting) entry {
	if s.SecretRef != "" {
		return entry{Name: s.Name, ValueFrom: s.SecretRef, Unknown: s.Unknown}
	}
	return entry{Name: s.Name, Value: cmp.Or(s.Value, new("")), Unknown: s.Unknown}
}

// fingerprint is the same for two registrations that differ only in an order which ECS does not keep.
func fingerprint(registration object) string {
	var containers []object
	_ = json.Unmarshal(registration["containerDefinitions"], &containers) // it has just been encoded
	sorted := func(o object, fields ...string) object {
		o = maps.Clone(o)
		for _, field := range fields {
			var items []jsontext.Value
			_ = json.Unmarshal(o[field], &items) // one that is absent has none
			for i := range items {
				_ = items[i].Format(jsontext.ReorderRawObjects(true))
			}
			o[field] = encode(slices.SortedFunc(slices.Values(items), slices.Compare))
		}
		return o
	}
	for i, c := range containers {
		containers[i] = sorted(c, "environment", "secrets")
	}
	registration = sorted(registration, "tags")
	registration["containerDefinitions"] = encode(containers)
	return string(encode(registration, jsontext.ReorderRawObjects(true)))
}

func encode(v any, options ...json.Options) jsontext.Value {
	data, err := json.Marshal(v, append(options, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))...)
	if err != nil {
		panic("ecs: a definition holds malformed JSON") // raw fields only come from a decoder
	}
	return data
}
