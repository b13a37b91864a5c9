package terraform

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/amend/amend/internal/workload"
)

const typeTaskDefinition = "aws_ecs_task_definition"

// ecsService is an aws_ecs_service. It writes variables by naming another revision of a task definition.
type ecsService struct {
	ID, ARN    planned[string]
	Cluster    planned[string]
	Definition planned[string] `json:"task_definition"`
}

// ref gives an old service's ARN the cluster that it lacks.
func (s ecsService) ref() string {
	arn := cmp.Or(s.ARN.value, s.ID.value)
	if strings.Count(arn, "/") == 1 {
		return path.Join(path.Dir(arn), path.Base(cmp.Or(s.Cluster.value, "default")), path.Base(arn))
	}
	return arn
}

// taskDefinition is an aws_ecs_task_definition.
type taskDefinition struct {
	ARN, Family planned[string]
	Revision    planned[int]
	Containers  planned[string] `json:"container_definitions"`
}

// accountOf returns the start of an ARN, with its region and its account.
func accountOf(arn string) string {
	parts := strings.SplitN(arn, ":", 6)
	return strings.Join(parts[:len(parts)-1], ":")
}

// familyOf takes an ARN, FAMILY:N or FAMILY.
func familyOf(definition string) string {
	family, _, _ := strings.Cut(path.Base(definition), ":")
	return family
}

func (p Plan) serviceWrite(change *tfjson.ResourceChange) (*write, error) {
	var before, after ecsService
	if err := errors.Join(recode(change.Change.Before, &before), recode(change.Change.After, &after)); err != nil {
		return nil, err
	}
	switch actions := change.Change.Actions; {
	case actions.Delete():
		return &write{ResourceChange: change, id: before.ref(), after: deletion{}}, nil
	case actions.Create(), !after.Definition.unknown && path.Base(after.Definition.value) == path.Base(before.Definition.value):
		return nil, nil
	}
	d, err := p.definitionFor(after.Definition, before.ref(), familyOf(before.Definition.value), change.ModuleAddress)
	return &write{ResourceChange: change, id: before.ref(), after: d}, err
}

// definitionFor finds, in any module, the one that a service is to run. One that is not known until apply is taken
// to be the plan's new revision of the service's family. If the plan has none, it is the only new one in the service's module.
func (p Plan) definitionFor(named planned[string], service, family, module string) (taskDefinition, error) {
	var ofFamily, ofModule []taskDefinition
	for _, c := range p.changes {
		var d taskDefinition
		if c.Type != typeTaskDefinition || c.Change.After == nil {
			continue
		} else if err := recode(c.Change.After, &d); err != nil {
			return d, fmt.Errorf("%s: %w", c.Address, err)
		}
		switch name := path.Base(named.value); {
		case d.ARN.value != "" && accountOf(d.ARN.value) != accountOf(service):
		case name == fmt.Sprint(d.Family.value, ":", d.Revision.value):
			return d, nil
		case !d.Revision.unknown:
		case name == d.Family.value || named.unknown && d.Family.value == family:
			ofFamily = append(ofFamily, d)
		case named.unknown && c.ModuleAddress == module:
			ofModule = append(ofModule, d)
		}
	}
	if found := slices.Concat(ofFamily, ofModule); len(ofFamily) == 1 || len(found) == 1 {
		return found[0], nil
	}
	return taskDefinition{}, nil
}

type ecsContainer struct {
	Name        planned[string]
	Environment planned[[]planned[ecsVariable]]
	Secrets     planned[[]planned[ecsVariable]]
	HealthCheck *workload.HealthCheck
}

type ecsVariable struct{ Name, Value, ValueFrom planned[string] }

func (c ecsContainer) name() planned[string] { return c.Name }
func (v ecsVariable) name() planned[string]  { return v.Name }

func (d taskDefinition) effectOn(_ workload.Workload, key workload.Key) effect {
	var containers planned[[]planned[ecsContainer]]
	if d.Containers.unknown {
		return unknowable
	} else if json.Unmarshal([]byte(d.Containers.value), &containers) != nil {
		return effect{unknown: true, why: "the plan does not show the revision that the service is to run"}
	}
	c, otherwise := find(containers, key.Container)
	switch {
	case c == nil:
		return otherwise
	case key.Kind == workload.KindProbe && c.HealthCheck == nil:
		return leftOut
	case key.Kind == workload.KindProbe:
		return effect{setting: &workload.Setting{Name: key.Name, Probe: c.HealthCheck.Probe()}}
	}
	v, otherwise := find(planned[[]planned[ecsVariable]]{value: slices.Concat(c.Environment.value, c.Secrets.value)}, key.Name)
	if v == nil {
		return otherwise
	}
	return variableEffect(key.Name, v.Value, v.ValueFrom)
}
