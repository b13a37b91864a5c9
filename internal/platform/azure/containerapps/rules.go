package containerapps

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

var (
	variableName = regexp.MustCompile(`^[-._a-zA-Z][-._a-zA-Z0-9]*$`)
	secretName   = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$`)

	// The published limit is 10, but Azure is known to take these.
	maxFailures = map[string]int32{workload.Liveness: 30, workload.Readiness: 48, workload.Startup: 240}
)

// check never refuses a removal, so that what
// is live can be removed whatever rule it breaks.
func check(_ string, ops []workload.Operation) (warnings []workload.Warning, refusals []workload.Refusal) {
	marks := secret.SensitiveNames(nil).With(ops)
	for i, op := range ops {
		refuse := func(field, detail string) {
			refusals = append(refusals, workload.Refusal{Operation: i, Field: field, Code: "invalid_operation", Detail: detail})
		}
		switch {
		case op.Set == nil:
			continue
		case op.Set.Probe != nil:
			checkProbe(op.Key.Name, op.Set.Probe, refuse)
			continue
		case op.Set.Secret != nil:
			warnings = append(warnings, checkSecret(op.Key.Name, op.Set.Secret, refuse)...)
			continue
		case op.Set.ValueFrom != nil:
			refuse("valueFrom", `Container Apps have no valueFrom; use "secretRef" with the name of one of the app's secrets`)
		case !variableName.MatchString(op.Key.Name):
			refuse("name", `on Container Apps a name has only letters, digits, "_", "-" and ".", and does not start with a digit; .NET reads "__" as ":"`)
		case op.Set.SecretRef != "" && !secretName.MatchString(op.Set.SecretRef):
			refuse("secretRef", `secretRef is the name of one of the app's secrets: lower-case letters, digits and "-"`)
		}
		if marks.Hides(op.Set) {
			warnings = append(warnings, workload.Warning{Code: "secret_literal", Detail: fmt.Sprintf(
				"%q is set as a literal, so any Azure reader of the app can see it; a secret reference (secretRef) is safer", op.Key.Name)})
		}
		if strings.HasPrefix(op.Key.Name, "CONTAINER_APP_") {
			warnings = append(warnings, workload.Warning{Code: "reserved_name", Detail: fmt.Sprintf(
				"Azure sets CONTAINER_APP_ variables itself, and may override or refuse %q", op.Key.Name)})
		}
	}
	return warnings, refusals
}

func checkProbe(name string, p *workload.Probe, refuse func(field, detail string)) {
	for _, handler := range p.Handlers() {
		if handler == "exec" || handler == "grpc" {
			refuse("spec/"+handler, fmt.Sprintf("Container Apps have no %s probes; use httpGet or tcpSocket", handler))
		} else if port := p.Port(); port.Name != "" {
			refuse("spec/"+handler+"/port", "Container Apps have no named ports; give the port as a number, without quotes")
		}
	}
	for _, limit := range []struct {
		field string
		value *int32
		most  int32
	}{
		{"initialDelaySeconds", p.InitialDelaySeconds, 60}, {"periodSeconds", p.PeriodSeconds, 240}, {"timeoutSeconds", p.TimeoutSeconds, 240},
		{"successThreshold", p.SuccessThreshold, 10}, {"failureThreshold", p.FailureThreshold, maxFailures[name]},
	} {
		if limit.value != nil && *limit.value > limit.most {
			refuse("spec/"+limit.field, fmt.Sprintf("on Container Apps the %s of a %s probe is at most %d", limit.field, name, limit.most))
		}
	}
	if grace := p.TerminationGracePeriodSeconds; grace != nil && *grace > 3600 {
		refuse("spec/terminationGracePeriodSeconds", "on Container Apps terminationGracePeriodSeconds is at most 3600")
	}
}

// Review implements platform.Snapshot.
func (l *snapshot) Review(ops []workload.Operation, result workload.Result, input remote.ReviewInput) (review remote.Review, _ *workload.Refusal) {
	config := l.resource.Properties.Configuration
	var secrets []string
	for _, s := range result.Workload.Secrets {
		secrets = append(secrets, s.Name)
	}
	for i, step := range result.Steps {
		c := result.Workload.Container(step.Key.Container)
		switch after := step.After; {
		case step.Key == workload.Restart && l.state.Target.Kind == kindJob:
			review.Skipped = append(review.Skipped, step.Key)
		case step.Key == workload.Restart:
			review.Restarts = []string{l.state.Target.Ref}
		case step.Key.Kind == workload.KindSecret:
			if refusal := l.reviewSecret(ops, i, result, &review); refusal != nil {
				return review, refusal
			}
		case after == nil && step.Key.Kind == workload.KindProbe && step.Changed() && len(c.Probes) == 0 && config.Ingress != nil:
			review.Warnings = append(review.Warnings, workload.Warning{Code: "default_probes_apply", Detail: fmt.Sprintf(
				"container %q has no probe left; because ingress is on, Azure's default TCP probes apply", c.Name)})
		case after == nil:
		case after.Probe != nil && c.Init:
			return review, &workload.Refusal{Operation: i, Field: "container", Code: "probe_not_supported", Detail: fmt.Sprintf(
				"%q is an init container, which has no probes on Container Apps", c.Name)}
		case after.SecretRef != "" && !slices.Contains(secrets, after.SecretRef):
			return review, &workload.Refusal{Operation: i, Field: "secretRef", Code: "secret_not_found", Detail: fmt.Sprintf(
				"%s has no secret %q; it has %s. Set the secret first, or in the same change", l.state.Target.Name, after.SecretRef, workload.List(secrets))}
		}
	}
	review.Warnings = append(l.whatRuns(ops, result.Steps, review.Restarts != nil, input), review.Warnings...)
	return review, nil
}

// whatRuns warns of what restarts, and of which revisions the edits to the template will not reach.
func (l *snapshot) whatRuns(ops []workload.Operation, steps []workload.Edit, restarts bool, input remote.ReviewInput) (warnings []workload.Warning) {
	edited := slices.ContainsFunc(steps, func(step workload.Edit) bool { return step.Key.Container != "" && step.Changed() })
	if edited || !workload.Involves(ops, workload.KindSecret) && !restarts {
		warnings = l.revisionWarnings(edited, input.DeactivateReplaced)
	}
	if restarts {
		warnings = append(warnings, workload.Warning{Code: remote.CodeRestarts, Detail: l.describeRestart()})
	}
	return warnings
}
