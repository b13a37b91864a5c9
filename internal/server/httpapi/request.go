package httpapi

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/workload"
)

const (
	maxWaitSeconds = 120
	defaultLimit   = 100
)

func orDefault[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

func readChange(body *ChangeRequest, ifMatch *string) (req service.Request, err error) {
	req = service.Request{Target: body.Target, Reason: body.Reason, Gate: readGate(body.HealthGate), MayBlockOwner: len(body.Acknowledge) > 0, Override: body.Override, Urgent: body.Urgent, Labels: body.Labels, Digest: body.Digest,
		Timing: change.Timing{NotBefore: orDefault(body.NotBefore, time.Time{}).UTC(), ExpiresAfterSeconds: body.ExpiresAfterSeconds}}
	if err := change.CheckLabels(body.Labels); err != nil {
		return req, service.InvalidFields(codeInvalid, service.FieldError{Pointer: "/labels", Detail: err.Error()})
	}
	if req.IfMatch, err = readIfMatch(ifMatch); err != nil {
		return req, err
	}
	req.Operations, err = readOperations(body.Operations)
	return req, err
}

func readGate(g HealthGate) change.Gate {
	d := change.DefaultGate
	return change.Gate{Enabled: orDefault(g.Enabled, d.Enabled), TimeoutSeconds: orDefault(g.TimeoutSeconds, d.TimeoutSeconds),
		SoakSeconds: orDefault(g.SoakSeconds, 0), SoakGiven: g.SoakSeconds != nil, Rollback: orDefault(g.Rollback, d.Rollback)}
}

func readOperations(in []Operation) ([]workload.Operation, error) {
	var ops []workload.Operation
	var faults []service.FieldError
	for i, op := range in {
		ops = append(ops, readOperation(op, func(field, detail string) {
			faults = append(faults, service.FieldError{Pointer: fmt.Sprintf("/operations/%d/%s", i, field), Detail: detail})
		}))
	}
	if len(faults) > 0 {
		return nil, service.InvalidFields("invalid_operation", faults...)
	}
	return ops, nil
}

// fieldsOf lists the fields that each op takes, beside container, sensitive and expect.
var fieldsOf = map[Op][]string{
	OpEnvSet: {"name", "value", "secretRef", "valueFrom"}, OpEnvRemove: {"name"}, OpEnvReplace: {"name", "old", "new"},
	OpProbeSet: {"probe", "spec", "replace"}, OpProbeRemove: {"probe"},
	OpSecretSet: {"name", "value", "keyVaultUrl", "identity"}, OpSecretRemove: {"name"},
}

// readOperation checks how an operation's fields go together, which the schema cannot say well.
func readOperation(in Operation, fault func(field, detail string)) workload.Operation {
	for _, field := range []struct {
		name  string
		given bool
	}{{"name", in.Name != ""}, {"value", in.Value != nil}, {"secretRef", in.SecretRef != ""},
		{"valueFrom", in.ValueFrom != nil}, {"probe", in.Probe != ""}, {"spec", in.Spec != nil}, {"replace", in.Replace},
		{"keyVaultUrl", in.KeyVaultURL != ""}, {"identity", in.Identity != ""}, {"old", in.Old != ""}, {"new", in.New != nil}} {
		if field.given && !slices.Contains(fieldsOf[in.Op], field.name) {
			fault(field.name, fmt.Sprintf("%s does not take this field; it takes %s", in.Op, workload.List(fieldsOf[in.Op])))
		}
	}
	switch in.Op {
	case OpRestart:
		if in.Container != "" || in.Expect != nil || in.Sensitive {
			fault("op", "a restart is of the whole workload, and takes no other field")
		}
		return workload.Operation{Key: workload.Restart}
	case OpSecretSet, OpSecretRemove:
		return readSecret(in, fault)
	case OpEnvReplace:
		if in.Old == "" || in.New == nil {
			fault("old", `give the text to replace in "old", and what takes its place in "new"`)
		} else if in.Expect != nil || in.Sensitive {
			fault("op", `env.replace takes neither "expect" nor "sensitive"`)
		}
		return workload.Operation{Key: workload.Key{Container: in.Container, Kind: workload.KindReplace, Name: in.Name},
			Old: &workload.Setting{Name: in.Name, Value: &in.Old}, Set: &workload.Setting{Name: in.Name, Value: in.New}}
	}
	return readSetting(in, fault)
}

func readSecret(in Operation, fault func(field, detail string)) workload.Operation {
	op := workload.Operation{Key: workload.Key{Container: in.Container, Kind: workload.KindSecret, Name: in.Name}}
	if in.Op == OpSecretSet {
		op.Set = &workload.Setting{Name: in.Name, Secret: &workload.Secret{KeyVaultURL: in.KeyVaultURL, Identity: in.Identity}}
		if (in.Value == nil) == (in.KeyVaultURL == "") || in.Value != nil && in.Identity != "" {
			fault("value", `give either "value", or "keyVaultUrl" and "identity"`)
		} else if in.Value != nil {
			op.Set.Secret.Value = []byte(*in.Value)
		}
	}
	if in.Expect != nil {
		op.Expect = readExpect(op.Key, *in.Expect, fault)
	}
	return op
}

func readSetting(in Operation, fault func(field, detail string)) workload.Operation {
	op := workload.Operation{Key: workload.Key{Container: in.Container, Kind: workload.KindEnv, Name: in.Name}, Replace: in.Replace, Sensitive: in.Sensitive}
	if in.Op == OpProbeSet || in.Op == OpProbeRemove {
		op.Key.Kind, op.Key.Name = workload.KindProbe, string(in.Probe)
		if in.Probe == "" {
			fault("probe", `name the probe: "liveness", "readiness" or "startup"`)
		}
	}
	switch {
	case in.Op == OpEnvSet:
		if op.Set = readVariable(in.Name, in.Value, in.SecretRef, in.ValueFrom); op.Set == nil {
			fault("value", `give exactly one of "value", "secretRef" and, on Kubernetes, "valueFrom"`)
		}
	case in.Op == OpProbeSet && in.Spec == nil:
		fault("spec", `probe.set needs a spec, such as {"httpGet": {"path": "/ready", "port": 8080}}`)
	case in.Op == OpProbeSet:
		op.Set = &workload.Setting{Name: op.Key.Name, Probe: workload.FromAPI[workload.Probe](in.Spec)}
	}
	if in.Expect != nil {
		op.Expect = readExpect(op.Key, *in.Expect, fault)
	}
	return op
}

func readExpect(key workload.Key, in Expect, fault func(field, detail string)) *workload.Expect {
	isProbe, variable := key.Kind == workload.KindProbe, readVariable(key.Name, in.Value, in.SecretRef, in.ValueFrom)
	switch {
	case in == Expect{Absent: true}:
		return &workload.Expect{}
	case isProbe && in.Spec != nil && in == Expect{Spec: in.Spec}:
		return &workload.Expect{Setting: &workload.Setting{Name: key.Name, Probe: workload.FromAPI[workload.Probe](in.Spec)}}
	case !isProbe && !in.Absent && in.Spec == nil && variable != nil:
		return &workload.Expect{Setting: variable}
	case isProbe:
		fault("expect", `give exactly one of "spec" and "absent": true`)
	default:
		fault("expect", `give exactly one of "value", "secretRef", "valueFrom" and "absent": true`)
	}
	return nil
}

// readVariable returns nil unless exactly one form of content is given.
func readVariable(name string, value *string, secretRef string, valueFrom *ValueFrom) *workload.Setting {
	if given := slices.DeleteFunc([]bool{value != nil, secretRef != "", valueFrom != nil}, func(b bool) bool { return !b }); len(given) != 1 {
		return nil
	}
	return &workload.Setting{Name: name, Value: value, SecretRef: secretRef, ValueFrom: workload.FromAPI[workload.Source](valueFrom)}
}

// readKey takes an idempotency key bare, or in quotes as its draft standard has it.
func readKey(header *string) string { return strings.Trim(orDefault(header, ""), `"`) }

// readIfMatch returns the ETags of an If-Match header, without quotes. It takes
// weak ones too, since proxies weaken ETags when they compress.
func readIfMatch(header *string) ([]string, error) {
	if header == nil || strings.TrimSpace(*header) == "*" {
		return nil, nil
	}
	var tags []string
	for tag := range strings.SplitSeq(*header, ",") {
		if tag = strings.Trim(strings.TrimPrefix(strings.TrimSpace(tag), "W/"), `"`); tag != "" {
			tags = append(tags, tag)
		}
	}
	if len(tags) == 0 {
		// Taking it as no condition would turn an unset shell variable into a blind write.
		return nil, badParameter("If-Match", "it is empty; send the ETag of GET /v1/targets/{id}, or leave it out")
	}
	return tags, nil
}

// readWait reads "wait" from a Prefer header (RFC 7240), and ignores other preferences.
func readWait(header *string) (time.Duration, error) {
	for preference := range strings.SplitSeq(orDefault(header, ""), ",") {
		preference, _, _ = strings.Cut(preference, ";")
		name, value, _ := strings.Cut(preference, "=")
		if !strings.EqualFold(strings.TrimSpace(name), "wait") {
			continue
		}
		seconds, err := strconv.Atoi(strings.Trim(value, `" `))
		if err != nil || seconds < 0 || seconds > maxWaitSeconds {
			return 0, badParameter("Prefer", fmt.Sprintf("wait takes whole seconds from 0 to %d; to wait longer, ask again with GET", maxWaitSeconds))
		}
		return time.Duration(seconds) * time.Second, nil
	}
	return 0, nil
}
