package kubernetes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

// check leaves names to the API server, since which are valid depends on its version.
func check(kind string, ops []workload.Operation) (warnings []workload.Warning, refusals []workload.Refusal) {
	marks := secret.SensitiveNames(nil).With(ops)
	for i, op := range ops {
		refuse := func(field, detail string) {
			refusals = append(refusals, workload.Refusal{Operation: i, Field: field, Code: "invalid_operation", Detail: detail})
		}
		switch s := op.Set; {
		case kind == remote.KindConfigMap || kind == remote.KindSecret:
			warnings = append(warnings, checkData(kind, op, marks, refuse)...)
		case op.Key.Kind == workload.KindSecret:
			refuse("op", "on Kubernetes a Secret is a target of its own: k8s://CLUSTER/NAMESPACE/secret/NAME. To rotate only apps' own secrets, select the kind containerApp")
		case s == nil:
		case s.SecretRef != "":
			refuse("secretRef", `on Kubernetes use "valueFrom": {"secretKeyRef": {"name": SECRET, "key": KEY}}`)
		case s.Probe == nil && marks.Hides(s):
			warnings = append(warnings, workload.Warning{Code: "secret_literal", Detail: fmt.Sprintf(
				"%q is set as a literal, so any reader of the workload or its pods can see it; a secret reference (valueFrom.secretKeyRef) is safer", s.Name)})
		case s.Probe == nil:
		case s.Probe.GRPC != nil && s.Probe.GRPC.Port.Name != "":
			refuse("spec/grpc/port", "a grpc probe takes a port's number, not its name")
		case s.Name == workload.Readiness && s.Probe.TerminationGracePeriodSeconds != nil:
			refuse("spec/terminationGracePeriodSeconds", "a readiness probe stops nothing, so it has no grace period")
		}
	}
	return warnings, refusals
}

// Review implements platform.Snapshot.
func (l *snapshot) Review(ops []workload.Operation, result workload.Result, input remote.ReviewInput) (remote.Review, *workload.Refusal) {
	var review remote.Review
	for i, step := range result.Steps {
		if step.Key == workload.Restart && l.kind == cronJob { // each of its jobs starts afresh
			review.Skipped = append(review.Skipped, step.Key)
			continue
		} else if step.Key == workload.Restart {
			review.Restarts = []string{l.state.Target.Ref}
			continue
		}
		c, list, _ := l.locate(step.Key.Container)
		if step.Key.Kind == workload.KindEnv {
			review.Warnings = append(review.Warnings, c.envFromWarning(step)...)
			continue
		}
		if step.After == nil {
			continue
		}
		if list == "initContainers" && c.RestartPolicy != "Always" {
			return review, &workload.Refusal{Operation: i, Field: "container", Code: "probe_not_supported",
				Detail: fmt.Sprintf("%q is an init container; only a sidecar, with restartPolicy Always, can have probes", c.Name)}
		}
		// The API server takes any name, and the probe then fails for ever. One that was there already is left alone.
		if port := ops[i].Set.Probe.Port(); port != nil && port.Name != "" && !ops[i].Undoes && !slices.Contains(c.portNames(), port.Name) {
			return review, &workload.Refusal{Operation: i, Field: "spec", Code: "port_not_found",
				Detail: fmt.Sprintf("container %q has no port named %q; it has %s", c.Name, port.Name, workload.List(c.portNames()))}
		}
	}
	review.Forecast, review.Notes = l.forecast(ops, result.Steps, input)
	return review, nil
}

func (c container) portNames() (names []string) {
	for _, port := range c.Ports {
		if port.Name != "" {
			names = append(names, port.Name)
		}
	}
	return names
}

// envFromWarning cannot tell for sure, since it does not read the Secret or the ConfigMap.
func (c container) envFromWarning(step workload.Edit) []workload.Warning {
	for _, source := range c.EnvFrom {
		if !strings.HasPrefix(step.Key.Name, source.Prefix) {
			continue
		}
		effect := "this edit overrides that"
		if step.After == nil {
			effect = "the container would then still have it"
		}
		return []workload.Warning{{Code: "env_from_overlap", Detail: fmt.Sprintf("%s may also come from envFrom; %s", step.Key, effect)}}
	}
	return nil
}
