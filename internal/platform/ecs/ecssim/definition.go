package ecssim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

type revision struct {
	arn    string
	fields object
	tags   any
	// env has the variables of all its containers. A reference has "@" before it.
	env map[string]string
}

// revision finds one by its ARN, as FAMILY:N, or as a family's latest.
func (s *Sim) revision(name string) *revision {
	family, number, numbered := strings.Cut(path.Base(name), ":")
	all := s.families[family]
	n, _ := strconv.Atoi(number) // 0 is none
	if !numbered {
		n = len(all)
	}
	if n < 1 || n > len(all) {
		return nil
	}
	return all[n-1]
}

func (r *revision) describe(withTags bool) object {
	reply := object{"taskDefinition": r.fields, "tags": []object{}}
	if withTags && r.tags != nil {
		reply["tags"] = r.tags
	}
	return reply
}

// registration is the part of one that ECS has rules for.
type registration struct {
	Family, ExecutionRoleARN string
	Tags                     *[]struct{ Key string }
	Containers               []struct {
		Environment, Secrets []struct{ Name, Value, ValueFrom string }
		HealthCheck          *struct {
			Command           []string
			Interval, Timeout *int
		}
	} `json:"containerDefinitions"`
}

func (in registration) variables() (env map[string]string, problem string) {
	if in.Tags != nil && (len(*in.Tags) == 0 || slices.ContainsFunc(*in.Tags, func(t struct{ Key string }) bool { return strings.HasPrefix(t.Key, "aws:") })) {
		return nil, "Tags can not be empty, or start with aws:."
	}
	env = map[string]string{}
	for _, c := range in.Containers {
		for _, v := range c.Environment {
			env[v.Name] = v.Value
		}
		for _, v := range c.Secrets {
			if _, taken := env[v.Name]; taken || in.ExecutionRoleARN == "" {
				return nil, "A secret needs an execution role, and a name that no variable has."
			}
			env[v.Name] = "@" + v.ValueFrom
		}
		if h := c.HealthCheck; h != nil && (len(h.Command) < 2 || !strings.HasPrefix(h.Command[0], "CMD") || h.Interval != nil && *h.Interval < 5 || h.Timeout != nil && *h.Timeout < 2) {
			return nil, "The health check is not valid."
		}
	}
	return env, ""
}

func (s *Sim) register(body []byte) (*revision, *refusal) {
	var in registration
	r, decoder := &revision{}, json.NewDecoder(bytes.NewReader(body))
	if decoder.UseNumber(); json.Unmarshal(body, &in) != nil || decoder.Decode(&r.fields) != nil || in.Family == "" || len(in.Containers) == 0 || len(body) > 64<<10 {
		return nil, &refusal{"ClientException", "A task definition needs a family and containers, in at most 64 KiB."}
	}
	problem := ""
	if r.env, problem = in.variables(); problem != "" {
		return nil, &refusal{"ClientException", problem}
	}
	number := len(s.families[in.Family]) + 1
	r.arn, r.tags = fmt.Sprintf("%stask-definition/%s:%d", prefix, in.Family, number), r.fields["tags"]
	added := object{"taskDefinitionArn": r.arn, "revision": number, "status": "ACTIVE", "registeredAt": seconds(time.Now()), "registeredBy": caller,
		"compatibilities": []string{"EC2", "FARGATE"}, "requiresAttributes": []object{{"name": "ecs.capability.task-eni"}}}
	for field := range added {
		if r.fields[field] != nil {
			return nil, invalid("Unknown parameter " + field)
		}
	}
	delete(r.fields, "tags")
	maps.Copy(r.fields, added)
	for _, c := range r.fields["containerDefinitions"].([]any) {
		env, _ := c.(object)["environment"].([]any)
		slices.Reverse(env)
		c.(object)["environment"] = append([]any{}, env...)
	}
	s.families[in.Family] = append(s.families[in.Family], r)
	return r, nil
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
