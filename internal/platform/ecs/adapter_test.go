package ecs

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

func TestThePolicyAllowsTheActionsThatAreUsedAndNoOthers(t *testing.T) {
	var policy struct{ Statement []struct{ Action []string } }
	if text, err := os.ReadFile("../../../deploy/aws/policy.json"); err != nil || json.Unmarshal(text, &policy, json.MatchCaseInsensitiveNames(true)) != nil {
		t.Fatal("the policy cannot be read: ", err)
	}
	var allowed []string
	for _, s := range policy.Statement {
		allowed = append(allowed, s.Action...)
	}
	used := []string{"ecs:TagResource", "iam:PassRole", "iam:SimulatePrincipalPolicy"}
	for action := range maps.Keys(newBudget("").buckets) { // each call takes from its bucket
		used = append(used, "ecs:"+action)
	}
	if slices.Sort(allowed); !slices.Equal(allowed, slices.Sorted(slices.Values(used))) {
		t.Errorf("it allows %v", allowed)
	}
}

func TestAHealthCheckKeepsTheSpellingOfWhatIsNotEdited(t *testing.T) {
	for _, text := range []string{`{"command":["CMD-SHELL","a || b"],"interval":%s,"later":1}`, `{"command":["CMD","/bin/sh","-c","a"],"interval":%s,"startPeriod":0}`} {
		var d definition
		d.containers = []container{{Name: "app", fields: object{}}}
		if err := json.Unmarshal([]byte(strings.Replace(text, "%s", "30", 1)), &d.containers[0].HealthCheck); err != nil {
			t.Fatal(err)
		}
		desired := d.workload("").Containers[0]
		desired.Probes[0].Probe.PeriodSeconds = new(int32(9))
		if got := string(d.containers[0].with(desired)["healthCheck"]); got != strings.Replace(text, "%s", "9", 1) {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestASidecarThatHasDiedFailsOnlyAChangeToIt(t *testing.T) {
	var running task
	if err := json.Unmarshal([]byte(`{"lastStatus":"RUNNING","containers":[{"name":"app"},{"name":"init","exitCode":0},{"name":"proxy","exitCode":1}]}`), &running); err != nil {
		t.Fatal(err)
	}
	for edited, want := range map[string]remote.Status{"proxy": remote.Unhealthy, "app": remote.Healthy, "init": remote.Healthy} {
		h := remote.Health{Status: remote.Healthy}
		if judgeSidecars(&h, []task{running}, []workload.Key{{Container: edited}}); h.Status != want || want == remote.Healthy && len(h.Warnings) != 1 {
			t.Errorf("an edit to %s gave %+v", edited, h)
		}
	}
}
