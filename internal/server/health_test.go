package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
)

// byFate lets the variable FATE, or a probe on /bad, decide what becomes of a template.
func byFate(_ string, containers []armsim.Container) armsim.Fate {
	c := containers[0]
	if len(c.Probes) > 0 && strings.Contains(string(c.Probes[0]), "/bad") {
		return armsim.Fate{RestartAfter: time.Second}
	}
	if c.Image == "broken" {
		return armsim.Fate{Crash: "Image pull failed"}
	}
	state := func(health, running string, replicas int) armsim.Fate {
		return armsim.Fate{State: map[string]any{"healthState": health, "runningState": running, "replicas": replicas}}
	}
	return map[string]armsim.Fate{
		"crash":    {Crash: "Container crashing: app"},
		"loop":     {CrashLoop: true, Log: "starting\nfatal: cannot use " + c.Value("DB_PASSWORD")},
		"errors":   {Status: http.StatusInternalServerError},
		"locked":   {Status: http.StatusUnauthorized},
		"hang":     {NeverReady: true},
		"refuse":   {OperationError: "Operation expired."},
		"restart":  {RestartAfter: 1500 * time.Millisecond},
		"degraded": {State: map[string]any{"healthState": "Unhealthy", "runningState": "Degraded", "runningStateDetails": "Deadline Exceeded"}},
		"zero":     state("Healthy", "ScaledToZero", 0),
		"max":      state("Healthy", "RunningAtMaxScale", 1),
		"novel":    state("Healthy", "Cruising", 1),
		"puzzling": state("Pondering", "Running", 1),
		"off":      state("Healthy", "Stopped", 0),
	}[c.Value("FATE")]
}

func startFated(t *testing.T, edits ...func(*settings.Settings)) *Rig {
	t.Helper()
	return startWith(t, Options{Azure: armsim.Options{Fate: byFate}, Settings: func(s *settings.Settings) {
		for _, edit := range edits {
			edit(s)
		}
	}})
}

func set(name, value string) []armsim.EnvVar { return []armsim.EnvVar{{Name: name, Value: value}} }

func eventTypes(r *Rig) (types []string) {
	for _, e := range r.Events() {
		types = append(types, e.Type)
	}
	return types
}

func TestSuccessWaitsForTheRevisionAndThenTheSoak(t *testing.T) {
	r := startWith(t, Options{Azure: armsim.Options{ReadyTime: 4 * time.Second}, Settings: func(s *settings.Settings) { s.Soak = 4 * time.Second }})
	app := r.App("shop")
	c := r.Submit(app, "A=1").WaitsFor("shop--0000001 is Provisioned/None/Activating").WaitsFor("the soak").Ends(client.StateSucceeded, "")
	if took := c.FinishedAt.Sub(r.Writes(app)[0].At); took < 8*time.Second {
		t.Errorf("it succeeded %v after the write", took)
	}
}

func TestABadChangeIsRolledBackWithThePlatformsReason(t *testing.T) {
	t.Parallel()
	for fate, want := range map[string][3]string{
		"crash":    {"unhealthy", "Container crashing: app", "600"},
		"degraded": {"unhealthy", "Deadline Exceeded", "600"},
		"restart":  {"unhealthy", "restarted", "600"},
		"refuse":   {"operation_failed", "Operation expired", "600"},
		"hang":     {"health_timeout", "Activating", "1"},
		"puzzling": {"health_timeout", "Pondering", "1"},
		"off":      {"health_timeout", "Stopped", "1"},
	} {
		t.Run(fate, func(t *testing.T) {
			r := startFated(t)
			const env = `[{"name":"A","value":"1"},{"name":"S","secretRef":"db","value":"","futureX":1},{"name":"B","value":"2"},{"name":"C"}]`
			app := r.AppWith("shop", `{"configuration":{"secrets":[{"name":"db"}]},"template":{"containers":[{"name":"app","env":`+env+`}]}}`)
			r.Submit(app, "A", "S=literal", "B", "C=3", "FATE="+fate, `"healthGate":{"soakSeconds":30,"timeoutSeconds":`+want[2]+`}`).
				Ends(client.StateRolledBack, want[0], want[1]).WantApplied(false)
			wantJSON(t, r.Azure.Document(app), firstContainer+"env", env)
			wantJSON(t, r.Azure.Document(app), "properties/provisioningState", `"Succeeded"`)
			if n := len(r.Writes(app)); n != 2 {
				t.Errorf("there were %d writes", n)
			}
		})
	}
}

func TestWhatCouldNotBeObservedIsAWarning(t *testing.T) {
	r := startFated(t)
	const template = `"template":{"containers":[{"name":"app"}]}`
	job := Group + "/providers/Microsoft.App/jobs/job"
	r.Add([]byte(`{"id":"` + job + `","properties":{` + template + `}}`))
	r.Apply(job, "A=1").Warns("health_not_observed")
	r.Apply(r.AppWith("stopped", `{"runningStatus":"Stopped",`+template+`}`), "FATE=hang").Warns("health_not_observed")
	r.Apply(r.App("idle"), "FATE=zero").Warns("health_not_observed")
	r.Apply(r.App("novel"), "FATE=novel").Warns("health_uncertain")
	r.Apply(r.AppWith("pinned", `{"configuration":{"activeRevisionsMode":"Multiple",
		"ingress":{"traffic":[{"revisionName":"pinned--initial","weight":100}]}},`+template+`}`), "A=1").Warns("no_traffic")
	if c := r.Apply(r.App("busy"), "FATE=max"); len(c.Warnings) > 0 {
		t.Errorf("got %+v", c.Warnings)
	}
}

func TestALivenessProbeIsWatchedForAsLongAsItNeedsToFail(t *testing.T) {
	r := startFated(t, func(s *settings.Settings) { s.MaxProbeSoak = 4 * time.Second })
	app := r.App("shop")
	probe := func(path string, period int) string {
		return fmt.Sprintf(`{"op":"probe.set","probe":"liveness","spec":{"httpGet":{"path":%q,"port":80},"periodSeconds":%d}}`, path, period)
	}
	r.Submit(app, probe("/bad", 1)).Ends(client.StateRolledBack, "unhealthy", "The liveness probe failed")
	wantJSON(t, r.Azure.Document(app), firstContainer+"probes", `[]`)
	r.Submit(app, probe("/good", 240)).WaitsFor("of 4s").Ends(client.StateSucceeded, "").Warns("soak_cut")
}

func TestTheGateAndTheRollbackCanBeTurnedOff(t *testing.T) {
	r := startFated(t)
	r.Apply(r.App("unwatched"), "FATE=crash", `"healthGate":{"enabled":false}`)
	app := r.App("kept")
	r.Submit(app, "FATE=crash", `"healthGate":{"rollback":false}`).Ends(client.StateFailed, "unhealthy", "Rollback is off").WantApplied(true)
	r.WantEnv(app, "FATE=crash")
}

func TestAnEditToAnUnhealthyAppIsKept(t *testing.T) {
	r := startFated(t)
	app := r.App("shop", "FATE=crash")
	r.Submit(app, "HALF=1").Ends(client.StateFailed, "unhealthy", "half of a repair").WantApplied(true)
	r.Submit(app, "HALF=1").Ends(client.StateFailed, "unhealthy", "nothing had to be written")
	r.Apply(app, "FATE")
	r.WantEnv(app, "HALF=1")
}

func TestValuesLeftByAFailedOperationAreNotSuccess(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	r.Azure.Edit(app, armsim.Edit{Set: set("FATE", "refuse")})
	r.Submit(app, "FATE=refuse").Ends(client.StateFailed, "unhealthy", "last write as failed")
}

func TestAGateThatCannotSeeRevisionsWritesNothing(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.Contains(req.URL.Path, "/revisions/") {
			return &armsim.Fault{Status: 403}
		}
		return nil
	})
	r.Submit(app, "A=1").Ends(client.StateFailed, "platform_forbidden", "Microsoft.App/containerApps/revisions/read")
	r.WantEnv(app, "")
}

func TestAnOutsideDeployDuringTheGateIsJudgedInItsPlace(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		edit       armsim.Edit
		state      client.State
		code, want string
	}{
		"it mends the app":    {armsim.Edit{Image: "v2", Remove: []string{"GATE"}}, client.StateSucceeded, "", "A=1 B=1"},
		"it drops our edit":   {armsim.Edit{Remove: []string{"A", "B", "GATE"}}, client.StateFailed, "overwritten", ""},
		"it drops half of it": {armsim.Edit{Remove: []string{"A", "GATE"}}, client.StateFailed, "overwritten", "B=1"},
		"it fails too":        {armsim.Edit{Image: "v2", Set: set("B", "theirs")}, client.StateRolledBack, "unhealthy", "GATE=shut B=theirs"},
	} {
		t.Run(name, func(t *testing.T) {
			// With A, a revision hangs while GATE is there, and crashes if it also has their B.
			r := startWith(t, Options{Azure: armsim.Options{Fate: func(_ string, c []armsim.Container) armsim.Fate {
				if c[0].Value("A") != "" && c[0].Value("B") == "theirs" {
					return armsim.Fate{Crash: "crashed"}
				}
				return armsim.Fate{NeverReady: c[0].Value("A") != "" && c[0].Value("GATE") != ""}
			}}})
			app := r.App("shop", "GATE=shut")
			c := r.Submit(app, "A=1", "B=1").Reaches(client.StateVerifying)
			r.Azure.Edit(app, tc.edit)
			c.Ends(tc.state, tc.code)
			r.WantEnv(app, tc.want)
			if image := r.Azure.Containers(app)[0].Image; tc.edit.Image != "" && image != tc.edit.Image {
				t.Errorf("the image went back to %s", image)
			}
		})
	}
}

func TestAFailedRevisionIsDeactivatedInMultipleMode(t *testing.T) {
	r := startFated(t)
	app := r.AppWith("shop", multipleMode)
	r.Submit(app, "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
	if active := r.Azure.ActiveRevisions(app); !slices.Equal(active, []string{"shop--initial", "shop--0000002"}) ||
		!slices.Contains(eventTypes(r), "revision.deactivated") {
		t.Errorf("%v are active", active)
	}
}

func TestARollbackThatCannotFinishLetsARepairThrough(t *testing.T) {
	r := startFated(t, func(s *settings.Settings) { s.RollbackGrace = time.Second })
	app := r.App("shop")
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if req.Method == http.MethodPatch && len(r.Writes(app)) > 0 {
			return &armsim.Fault{Status: 409}
		}
		return nil
	})
	r.Submit(app, "FATE=crash", `"healthGate":{"timeoutSeconds":1}`).
		Ends(client.StateFailed, "rollback_incomplete", "409", "Container crashing").WantApplied(true)
	r.Azure.Intercept(nil)
	r.Apply(app, "FATE")
	if !slices.Contains(eventTypes(r), "rollback.incomplete") || !strings.Contains(r.Get("/metrics").Body, "amend_rollbacks_incomplete_total 1") {
		t.Error("it is not in both the log and the metrics")
	}
}

func TestARollbackIsVerifiedToo(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	c := r.Submit(app, "FATE=hang").Reaches(client.StateVerifying)
	r.Azure.Edit(app, armsim.Edit{Image: "broken"})
	c.Ends(client.StateFailed, "rollback_incomplete", "was undone", "Image pull failed").WantApplied(false)
}

func TestCancellingARunningChangeRollsItBackAndSparesItsNeighbour(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	var stuck, neighbour Change
	gathered(r, app, func() { stuck, neighbour = r.Submit(app, "FATE=hang"), r.Submit(app, "A=1") })
	stuck.Reaches(client.StateVerifying)
	reply := r.Post("/v1/changes/"+stuck.ID+"/cancel", "")
	if reply.Status != http.StatusAccepted {
		t.Errorf("got %d", reply.Status)
	}
	stuck.Ends(client.StateCancelled, "cancelled").WantApplied(false)
	neighbour.Ends(client.StateSucceeded, "")
	r.WantEnv(app, "A=1")
}

func TestOneBadChangeAmong32CostsAtMost17Writes(t *testing.T) {
	t.Parallel()
	for _, bad := range []int{0, 13, 31} {
		t.Run(fmt.Sprint("at ", bad), func(t *testing.T) {
			r := startFated(t)
			app := r.App("shop")
			var changes []Change
			var want []string
			gathered(r, app, func() {
				for i := range 32 {
					op := "FATE=crash"
					if i != bad {
						op = fmt.Sprintf("V%d=1", i)
						want = append(want, op)
					}
					changes = append(changes, r.Submit(app, op))
				}
			})
			changes[bad].Ends(client.StateRolledBack, "unhealthy")
			for _, c := range slices.Delete(changes, bad, bad+1) {
				c.Ends(client.StateSucceeded, "")
			}
			r.WantEnv(app, strings.Join(want, " "))
			if n := len(r.Writes(app)); n > 17 {
				t.Errorf("there were %d writes", n)
			}
		})
	}
}

func TestAVerdictThatRestedOnAnUndoneChangeIsWorkedOutAgain(t *testing.T) {
	r := startFated(t)
	app := r.App("shop", "A=0")
	var bad, same, guarded Change
	gathered(r, app, func() {
		bad, same = r.Submit(app, "A=1", "B=1", "FATE=crash"), r.Submit(app, "B=1")
		guarded = r.Submit(app, `{"op":"env.set","name":"A","value":"2","expect":{"value":"0"}}`)
	})
	bad.Ends(client.StateRolledBack, "unhealthy")
	same.Ends(client.StateSucceeded, "")
	guarded.Ends(client.StateSucceeded, "")
	r.WantEnv(app, "A=2 B=1")
}
