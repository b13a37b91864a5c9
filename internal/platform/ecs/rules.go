package ecs

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

const codeOtherController = "unsupported_controller"

var reference = regexp.MustCompile(`^(arn:aws[a-z-]*:(secretsmanager:[a-z\d-]+:\d{12}:secret:|ssm:[a-z\d-]+:\d{12}:parameter/)\S+|(/[\w./-]+|[\w.-]+)(:[\w.-]+)?)$`)

// respell lets a caller write a command as ECS does.
func respell(s workload.Setting) workload.Setting {
	if s.Probe != nil && s.Probe.Exec != nil {
		s.Probe = new(*s.Probe)
		s.Probe.Exec = &workload.Exec{Command: workload.PlainCommand(s.Probe.Exec.Command)}
	}
	return s
}

// check never refuses a removal, so that what is live can be removed whatever rule it breaks.
func check(_ string, ops []workload.Operation) (_ []workload.Warning, refusals []workload.Refusal) {
	for i, op := range ops {
		refuse := func(field, detail string) {
			refusals = append(refusals, workload.Refusal{Operation: i, Field: field, Code: "invalid_operation", Detail: detail})
		}
		switch {
		case op.Key.Kind == workload.KindSecret:
			refuse("op", "an ECS service has no secrets of its own; change the value in Secrets Manager or Parameter Store, and then restart the service")
		case op.Set == nil:
		case op.Set.Probe != nil:
			checkProbe(op.Set, refuse)
		case op.Set.ValueFrom != nil:
			refuse("valueFrom", `on ECS a reference is a "secretRef": the ARN of a secret or a parameter, or a parameter's name that starts with "/"`)
		case op.Set.SecretRef != "" && !op.Undoes && !reference.MatchString(op.Set.SecretRef):
			refuse("secretRef", "give the ARN of a secret in Secrets Manager, or the ARN or the name of a parameter")
		case strings.Contains(op.Key.Name, "="):
			refuse("name", `a variable's name cannot have "=" in it`)
		}
	}
	return nil, refusals
}

func checkProbe(s *workload.Setting, refuse func(field, detail string)) {
	p := s.Probe
	switch handlers := p.Handlers(); {
	case s.Name != workload.Liveness:
		refuse("probe", "an ECS container has one health check, which is its liveness probe; readiness belongs to the load balancer")
		return
	case len(handlers) > 0 && p.Exec == nil:
		refuse("spec/"+handlers[0], `ECS's health check is a command; give exec, as in ["curl", "-f", "http://localhost/healthz"]`)
	case p.TerminationGracePeriodSeconds != nil:
		refuse("spec/terminationGracePeriodSeconds", "ECS's health check has no such field")
	}
	for _, limit := range []struct {
		field       string
		value       *int32
		least, most int32
	}{
		{"periodSeconds", p.PeriodSeconds, 5, 300}, {"timeoutSeconds", p.TimeoutSeconds, 2, 60}, {"failureThreshold", p.FailureThreshold, 1, 10},
		{"initialDelaySeconds", p.InitialDelaySeconds, 0, 300}, {"successThreshold", p.SuccessThreshold, 1, 1},
	} {
		if v := limit.value; v != nil && (*v < limit.least || *v > limit.most) {
			refuse("spec/"+limit.field, fmt.Sprintf("ECS takes from %d to %d", limit.least, limit.most))
		}
	}
}

// Review implements platform.Snapshot.
func (s *snapshot) Review(_ []workload.Operation, result workload.Result, _ remote.ReviewInput) (review remote.Review, _ *workload.Refusal) {
	if why := s.service.otherController(); why != "" {
		return review, &workload.Refusal{Field: "op", Code: codeOtherController, Detail: "Amend cannot change " + s.state.Target.Name + ": " + why}
	}
	for i, step := range result.Steps {
		switch {
		case step.Key == workload.Restart:
			review.Restarts = []string{s.state.Target.Ref}
		case step.After != nil && step.After.SecretRef != "" && s.definition.executionRole == "":
			return review, &workload.Refusal{Operation: i, Field: "secretRef", Code: "invalid_operation",
				Detail: s.state.Revision + " has no execution role, which ECS needs to fetch a secret"}
		case step.After == nil && step.Key.Kind == workload.KindEnv && slices.ContainsFunc(s.definition.containers, func(c container) bool { return c.Name == step.Key.Container && len(c.Files) > 0 }):
			review.Warnings = append(review.Warnings, workload.Warning{Code: "still_in_file",
				Detail: fmt.Sprintf("%s may still be set by the container's environmentFiles, which Amend does not read", step.Key)})
		}
	}
	return review, nil
}
