package ecssim

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"
)

type input struct {
	Cluster, Service, ServiceName, TaskDefinition, DesiredStatus, NextToken string
	Services, Tasks, Include                                                []string
	MaxResults                                                              int
	ForceNewDeployment                                                      bool
}

// An object is JSON of any shape.
type object = map[string]any

func invalid(message string) *refusal { return &refusal{"InvalidParameterException", message} }

// serve returns the reply, which may be a *refusal.
func (s *Sim) serve(action string, body []byte, lag time.Duration) any {
	var in input
	switch err := json.Unmarshal(body, &in); {
	case err != nil:
		return &refusal{"SerializationException", "The body is malformed."}
	case action == "RegisterTaskDefinition":
		r, refused := s.register(body)
		if refused != nil {
			return refused
		}
		return r.describe(true)
	case action == "DescribeTaskDefinition":
		if r := s.revision(in.TaskDefinition); r != nil {
			return r.describe(slices.Contains(in.Include, "TAGS"))
		}
		return &refusal{"ClientException", "Unable to describe task definition."}
	case path.Base(in.Cluster) != path.Base(Cluster):
		return &refusal{"ClusterNotFoundException", "Cluster not found."}
	case action == "ListServices":
		return page("serviceArns", slices.Sorted(maps.Keys(s.services)), in, 10)
	case action == "DescribeServices":
		return s.describeServices(in, time.Now().Add(-lag))
	case action == "DescribeTasks":
		return s.describeTasks(in)
	}
	service := s.services[ARN(path.Base(cmp.Or(in.Service, in.ServiceName)))]
	if service == nil {
		return &refusal{"ServiceNotFoundException", "Service not found."}
	} else if action == "UpdateService" {
		return s.update(service, in)
	}
	var arns []string
	for _, t := range service.tasks {
		if t.Desired == cmp.Or(in.DesiredStatus, "RUNNING") {
			arns = append(arns, t.ARN)
		}
	}
	return page("taskArns", arns, in, 100)
}

func page(field string, all []string, in input, usualSize int) any {
	if in.MaxResults > 100 {
		return invalid("maxResults can be at most 100.")
	}
	from, _ := strconv.Atoi(in.NextToken) // the first page has none
	from = min(max(from, 0), len(all))
	to := min(from+cmp.Or(in.MaxResults, usualSize), len(all))
	reply := object{field: append([]string{}, all[from:to]...)}
	if to < len(all) {
		reply["nextToken"] = strconv.Itoa(to)
	}
	return reply
}

func (s *Sim) describeServices(in input, asOf time.Time) any {
	if len(in.Services) == 0 || len(in.Services) > 10 {
		return invalid("From 1 to 10 services can be described.")
	}
	found, failures := []object{}, []object{}
	for _, name := range in.Services {
		service := s.services[ARN(path.Base(name))]
		if service == nil {
			failures = append(failures, object{"arn": ARN(path.Base(name)), "reason": "MISSING"})
			continue
		}
		view := service.asOf(asOf)
		if !slices.Contains(in.Include, "TAGS") {
			delete(view, "tags")
		}
		found = append(found, view)
	}
	return object{"services": found, "failures": failures}
}

func (s *Sim) describeTasks(in input) any {
	if len(in.Tasks) == 0 || len(in.Tasks) > 100 {
		return invalid("From 1 to 100 tasks can be described.")
	}
	var found []*task
	for _, service := range s.services {
		found = append(found, slices.DeleteFunc(slices.Clone(service.tasks), func(t *task) bool { return !slices.Contains(in.Tasks, t.ARN) })...)
	}
	return object{"tasks": found}
}

func (s *Sim) update(service *service, in input) any {
	r := s.revision(cmp.Or(in.TaskDefinition, service.primary().Definition))
	switch {
	case service.Controller != "":
		return invalid("Unable to update task definition on services with a " + service.Controller + " deployment controller.")
	case r == nil:
		return &refusal{"ClientException", "TaskDefinition not found."}
	case r.arn != service.primary().Definition || in.ForceNewDeployment:
		service.deployed++
		s.deploy(service, r.arn, time.Now())
	}
	return object{"service": service.asOf(time.Now())}
}
