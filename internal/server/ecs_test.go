package server_test

import (
	"fmt"
	"maps"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/ecs/ecssim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
)

func startECS(t *testing.T, sim ecssim.Options, edits ...func(*settings.Settings)) *Rig {
	t.Helper()
	sim.Fate = func(env map[string]string) ecssim.Fate {
		return map[string]ecssim.Fate{"crash": ecssim.Exits, "pull": ecssim.FailsToStart, "sick": ecssim.FailsItsCheck, "later": ecssim.ExitsLater, "stuck": ecssim.StaysUnchecked}[env["FATE"]]
	}
	return startWith(t, Options{ECS: &sim, Settings: func(s *settings.Settings) {
		for _, edit := range edits {
			edit(s)
		}
	}})
}

// wantRunning holds a service to its variables, and to how many deployments Amend has started.
func wantRunning(r *Rig, arn string, deployments int, pairs ...string) {
	r.T.Helper()
	want := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		want[name] = value
	}
	if env, _, started := r.ECS.Running(arn); !maps.Equal(env, want) || started != deployments {
		r.T.Errorf("it runs %v after %d deployments; want %v after %d", env, started, want, deployments)
	}
}

// onFirst gives the first call of an action the fault that make returns.
func onFirst(r *Rig, action string, fault func() *ecssim.Fault) {
	var seen atomic.Bool
	r.ECS.Intercept(func(called string) *ecssim.Fault {
		if called == action && !seen.Swap(true) {
			return fault()
		}
		return nil
	})
}

func TestAnECSChangeEditsTheRevisionThatRunsAndPassesTheRestThrough(t *testing.T) {
	r := startECS(t, ecssim.Options{})
	arn := r.Service(ecssim.Service{Name: "shop", Definition: `{"family":"shop","executionRoleArn":"arn:aws:iam::111122223333:role/pull","future":{"n":12345678901234567890},
		"tags":[{"key":"team","value":"shop"}],"containerDefinitions":[{"name":"app","image":"v1","novel":[null],"environment":[{"name":"A","value":"1","note":"kept"}]}]}`})
	if err := r.ECS.Deploy("", TaskDefinition("shop", "NEVER=deployed")); err != nil {
		t.Fatal(err)
	}
	const secret = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:shop/db-AbCdEf:password::"
	r.Apply(arn, "B=2", `{"op":"env.set","name":"DB","secretRef":"`+secret+`"}`, `{"op":"probe.set","probe":"liveness","spec":{"exec":{"command":["CMD-SHELL","curl -f localhost"]}}}`, `"healthGate":{"soakSeconds":0}`)
	wantRunning(r, arn, 1, "A=1", "B=2", "DB=@"+secret)
	_, definition, _ := r.ECS.Running(arn)
	wantJSON(t, definition, "tags", `[{"key":"team","value":"shop"}]`)
	wantJSON(t, definition, "taskDefinition/containerDefinitions/0", `{"name":"app","image":"v1","novel":[null],"secrets":[{"name":"DB","valueFrom":"`+secret+`"}],
		"environment":[{"name":"B","value":"2"},{"name":"A","value":"1","note":"kept"}],"healthCheck":{"command":["CMD-SHELL","curl -f localhost"],"interval":30,"timeout":5,"retries":3}}`)
	wantText(t, string(definition), `"future":{"n":12345678901234567890}`)

	r.Apply(arn, "DB=plain", "B")
	r.Apply(arn, restartOp)
	if wantRunning(r, arn, 3, "A=1", "DB=plain"); r.ECS.Calls("RegisterTaskDefinition") != 2 {
		t.Error("a restart registered a revision")
	}
}

func TestWhatECSCannotDoIsRefusedWithTheReason(t *testing.T) {
	r := startECS(t, ecssim.Options{})
	arn := r.Service(ecssim.Service{Name: "shop"})
	for op, why := range map[string]string{
		`{"op":"probe.set","probe":"liveness","spec":{"httpGet":{"port":80}}}`:                         "is a command",
		`{"op":"probe.set","probe":"readiness","spec":{"exec":{"command":["true"]}}}`:                  "load balancer",
		`{"op":"probe.set","probe":"liveness","spec":{"exec":{"command":["true"]},"periodSeconds":1}}`: "from 5 to 300",
		`{"op":"secret.set","name":"db","value":"x"}`:                                                  "Secrets Manager",
		`{"op":"env.set","name":"DB","secretRef":"not a name"}`:                                        "give the ARN",
	} {
		r.Post("/v1/changes", Body(arn, op)).WantProblem(422, why)
	}
	r.Post("/v1/changes", Body(strings.Replace(arn, "/shop/", "/other/", 1), "A=2")).WantProblem(422, "AMEND_ECS_CLUSTERS")
	for _, controller := range []string{"CODE_DEPLOY", "EXTERNAL"} {
		r.Submit(r.Service(ecssim.Service{Name: controller, Controller: controller}), "A=2").Ends(client.StateFailed, "unsupported_controller", controller)
	}
	if r.ECS.Calls("RegisterTaskDefinition") > 0 {
		t.Error("it wrote")
	}
}

func TestWithoutClustersAnARNIsRefusedWithTheSetting(t *testing.T) {
	start(t).Post("/v1/changes", Body(ecssim.ARN("shop"), "A=2")).WantProblem(422, "AMEND_ECS_CLUSTERS is not set")
}

func TestALostReplyFromECSDeploysNothingTwice(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"RegisterTaskDefinition", "UpdateService"} {
		for _, after := range []bool{false, true} {
			t.Run(fmt.Sprint(action, after), func(t *testing.T) {
				r := startECS(t, ecssim.Options{})
				arn, lose := r.Service(ecssim.Service{Name: "shop"}), func() *ecssim.Fault { return &ecssim.Fault{Type: "ServerException", After: after} }
				onFirst(r, action, lose)
				if c := r.Apply(arn, "B=2"); c.Revision != "shop:2" || len(c.Diff) != 1 {
					t.Errorf("it made %s with %+v", c.Revision, c.Diff)
				}
				onFirst(r, "UpdateService", lose)
				r.Apply(arn, restartOp)
				wantRunning(r, arn, 2, "A=1", "B=2")
			})
		}
	}
}

func TestAStopBetweenTheTwoCallsLosesNothing(t *testing.T) {
	r := startECS(t, ecssim.Options{}, func(s *settings.Settings) { s.Lease = time.Second })
	arn := r.Service(ecssim.Service{Name: "shop"})
	r.ECS.Intercept(func(action string) *ecssim.Fault {
		return map[string]*ecssim.Fault{"UpdateService": {Type: "ServerException"}}[action]
	})
	id := r.Submit(arn, "B=2").ID
	Until(t, "the revision", func() bool { return r.ECS.Calls("RegisterTaskDefinition") > 0 })
	r.Stop()
	r.ECS.Intercept(nil)
	r.Start()
	r.Change(r.Get("/v1/changes/"+id)).Ends(client.StateSucceeded, "")
	if wantRunning(r, arn, 1, "A=1", "B=2"); r.ECS.Calls("RegisterTaskDefinition") != 1 {
		t.Error("it registered again")
	}
}

func TestADeployBetweenTheTwoCallsIsBuiltOnAndStaleReadsAreSeenThrough(t *testing.T) {
	r := startECS(t, ecssim.Options{})
	arn := r.Service(ecssim.Service{Name: "shop"})
	onFirst(r, "RegisterTaskDefinition", func() *ecssim.Fault {
		if err := r.ECS.Deploy(arn, TaskDefinition("shop", "A=theirs")); err != nil {
			t.Error(err)
		}
		return nil
	})
	r.Apply(arn, "B=2")
	r.ECS.Intercept(func(string) *ecssim.Fault { return &ecssim.Fault{Lag: time.Second} })
	r.Apply(arn, "C=3")
	r.Apply(arn, "D=4")
	wantRunning(r, arn, 3, "A=theirs", "B=2", "C=3", "D=4")
}

func TestTasksThatFailAreRolledBackWithTheirReasons(t *testing.T) {
	t.Parallel()
	for fate, why := range map[string]string{"crash": "exited with 1", "pull": "unable to pull", "sick": "health checks", "later": "exited with 1"} {
		for _, classic := range []bool{false, true} {
			t.Run(fmt.Sprint(fate, classic), func(t *testing.T) {
				r := startECS(t, ecssim.Options{})
				arn := r.Service(ecssim.Service{Name: "shop", Classic: classic})
				c := r.Submit(arn, "FATE="+fate, `"healthGate":{"soakSeconds":4}`).Ends(client.StateRolledBack, "unhealthy", why)
				wantText(t, fmt.Sprint(c.Error.Evidence), why)
				wantRunning(r, arn, 2, "A=1")
			})
		}
	}
}

func TestWhenTheCircuitBreakerGoesBackFirstAmendDoesNotUndoItAgain(t *testing.T) {
	t.Parallel()
	for _, sim := range []ecssim.Options{{}, {NewRollbacks: true}} {
		t.Run(fmt.Sprint(sim.NewRollbacks), func(t *testing.T) {
			r := startECS(t, sim)
			arn := r.Service(ecssim.Service{Name: "shop", Breaker: true})
			blindWhileItCrashes(r, arn)
			r.Submit(arn, "FATE=crash").Ends(client.StateRolledBack, "unhealthy", "went back to shop:1 by itself").WantApplied(false)
			r.Apply(arn, "B=2")
			wantRunning(r, arn, 2, "A=1", "B=2")
		})
	}
}

func TestSpotInterruptionsScalingAndThrottlesAreNotTheEditsFault(t *testing.T) {
	r := startECS(t, ecssim.Options{})
	arn := r.Service(ecssim.Service{Name: "shop", Breaker: true})
	var looks, calls atomic.Int32
	r.ECS.Intercept(func(action string) *ecssim.Fault {
		if _, _, deployed := r.ECS.Running(arn); deployed > 0 && action == "ListTasks" && looks.Add(1) < 8 {
			r.ECS.Interrupt(arn)
			r.ECS.Scale(arn, int(1+looks.Load()%4))
		}
		if n := calls.Add(1); n == 4 || n == 9 {
			return &ecssim.Fault{Type: "ThrottlingException"}
		}
		return nil
	})
	r.Apply(arn, "B=2", `"healthGate":{"soakSeconds":2}`)
	wantRunning(r, arn, 1, "A=1", "B=2")
}

func TestServicesAreDiscoveredAndRolledOutByTagWithinTheThrottles(t *testing.T) {
	r := startECS(t, ecssim.Options{}, func(s *settings.Settings) { s.DriftInterval = 3 * time.Second })
	for i := range 24 {
		r.Service(ecssim.Service{Name: fmt.Sprint("s", i), Tags: map[string]string{"env": []string{"dev", "prod"}[i%2]}})
	}
	Until(t, "discovery", func() bool { return len(As[client.TargetList](r.Get("/v1/targets")).Items) == 24 })
	selecting := func(kinds string) string {
		return strings.Replace(everyApp("B=2", `"waves":["100%"]`), `"pattern":"**"`, `"tags":{"env":"dev"}`+kinds, 1)
	}
	r.Post("/v1/rollouts", selecting("")).WantProblem(422) // an old selector gains no reach
	id := As[client.Rollout](r.Post("/v1/rollouts", selecting(`,"kinds":["ecs-service"]`))).ID
	rolloutEnds(r.API, id, client.RolloutStateSucceeded, client.RolloutProgress{Total: 12, Succeeded: 12})
	if wantRunning(r, ecssim.ARN("s1"), 0, "A=1"); r.ECS.Calls("Throttled") > 0 {
		t.Errorf("%d calls were throttled", r.ECS.Calls("Throttled"))
	}

	if err := r.ECS.Deploy(ecssim.ARN("s0"), TaskDefinition("s0", "A=1")); err != nil {
		t.Fatal(err)
	}
	Until(t, "the outside edit", func() bool { return len(As[client.DriftList](r.Get("/v1/drift")).Items) > 0 })
	if drifts := As[client.DriftList](r.Get("/v1/drift")).Items; len(drifts) != 1 || len(drifts[0].Diff) != 1 || drifts[0].Diff[0].Name != "B" {
		t.Errorf("the outside edits are %+v", drifts)
	}
}

func TestTheDoctorNamesWhatAWSWouldRefuse(t *testing.T) {
	r := startECS(t, ecssim.Options{})
	arn := r.Service(ecssim.Service{Name: "shop"})
	As[client.LiveTarget](r.Get("/v1/targets/" + url.PathEscape(arn)))
	wantCheckup(r.API, true, "assumed-role/amend", "ECS service: 1")
	for _, right := range []string{"iam:PassRole", "ecs:UpdateService", "ecs:ListTasks"} {
		r.ECS.Withhold(right)
		wantCheckup(r.API, false, right, "aws iam put-role-policy")
	}
}

func TestOnlyAGrantThatNamesECSReachesAService(t *testing.T) {
	r := startECS(t, ecssim.Options{}, func(s *settings.Settings) {
		s.Config = writeAccessFile(t, `grants: [{who: {token: ann}, role: editor, targets: ["**"]},
  {who: {token: bob}, role: editor, kinds: [ecs-service], targets: ["arn:aws:ecs:*:111122223333:service/shop/sh*"]}]`)
	})
	arn := r.Service(ecssim.Service{Name: "Shop"})
	as(r, "ann").Post("/v1/changes", Body(arn, "B=2")).WantProblem(403)
	as(r, "bob").Post("/v1/changes", Body(r.Service(ecssim.Service{Name: "other"}), "B=2")).WantProblem(403)
	as(r, "bob").Apply(arn, "B=2")
}

func TestADeploymentThatECSNeverCompletesDoesNotSucceed(t *testing.T) {
	r := startECS(t, ecssim.Options{})
	c := r.Submit(r.Service(ecssim.Service{Name: "shop"}), "FATE=stuck", `"healthGate":{"timeoutSeconds":5,"soakSeconds":0,"rollback":false}`)
	c.Ends(client.StateFailed, "health_timeout")
}

func TestWithoutECSsWordGoingBackIsSomeoneElsesDeploy(t *testing.T) {
	r := startECS(t, ecssim.Options{Silent: true})
	arn := r.Service(ecssim.Service{Name: "shop", Breaker: true})
	blindWhileItCrashes(r, arn)
	r.Submit(arn, "FATE=crash").Ends(client.StateFailed, "not_applied").WantApplied(false)
}

func TestTheBreakerIsBelievedWhenTheOlderRevisionHasOneOfTheValues(t *testing.T) {
	r := startECS(t, ecssim.Options{Step: 400 * time.Millisecond})
	arn := r.Service(ecssim.Service{Name: "shop", Breaker: true})
	if err := r.ECS.Deploy(arn, TaskDefinition("shop", "A=2")); err != nil {
		t.Fatal(err)
	}
	blindWhileItCrashes(r, arn)
	r.Submit(arn, "A=1", "FATE=crash").Ends(client.StateRolledBack, "unhealthy", "by itself")
}

func TestALostReplyAStaleReadAndAnotherRevisionDeployNothingTwice(t *testing.T) {
	r := startECS(t, ecssim.Options{})
	arn := r.Service(ecssim.Service{Name: "shop"})
	var lost atomic.Bool
	r.ECS.Intercept(func(action string) *ecssim.Fault {
		if action != "UpdateService" || lost.Swap(true) {
			return &ecssim.Fault{Lag: 1500 * time.Millisecond}
		} else if err := r.ECS.Deploy("", TaskDefinition("shop", "OTHER=service")); err != nil {
			t.Error(err)
		}
		return &ecssim.Fault{Type: "ServerException", After: true}
	})
	r.Apply(arn, "B=2")
	wantRunning(r, arn, 1, "A=1", "B=2")
}

func blindWhileItCrashes(r *Rig, arn string) {
	r.ECS.Intercept(func(string) *ecssim.Fault {
		if env, _, _ := r.ECS.Running(arn); env["FATE"] != "" {
			return &ecssim.Fault{Type: "ServerException"}
		}
		return nil
	})
}
