//go:build unix

package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestALiveTrialTellsThePlatformsModesApartAndPutsTheAppBack(t *testing.T) {
	Slow(t)
	t.Parallel()
	binary := Build(t, "amend")
	crashes := func(_ string, containers []armsim.Container) armsim.Fate {
		return armsim.Fate{CrashLoop: containers[0].ProbesClosedPort()}
	}
	for name, mode := range map[string]struct {
		azure   armsim.Options
		lag     time.Duration
		differs string
	}{
		"as recorded":         {azure: armsim.Options{Fate: crashes}},
		"with ETags":          {azure: armsim.Options{Fate: crashes, ETags: true}, differs: "A read gives an ETag;A write with a wrong If-Match;"},
		"with no lock":        {azure: armsim.Options{Fate: crashes, Unlocked: true}, differs: "A write straight after another;"},
		"with reads that lag": {azure: armsim.Options{Fate: crashes}, lag: 2500 * time.Millisecond, differs: "Reads lag a write by;"},
		"that hides a crash":  {differs: "A revision that crashes;"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mode.azure.OperationTime = 500 * time.Millisecond
			r := New(t, Options{Azure: mode.azure})
			r.Settings.ReadLag = time.Second
			app := r.App("scratch", "DB_PASSWORD=hunter2")
			r.Start()
			s := shell{t: t, binary: binary, env: []string{"AMEND_URL=" + r.URL, "AMEND_TOKEN=" + Token}}
			if s.amend("doctor --live "+app, 2, "add --yes"); len(r.Writes(app)) > 0 {
				t.Error("it wrote unconfirmed")
			}
			r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
				if mode.lag > 0 && req.Method == http.MethodGet && len(r.Writes(app)) == 1 {
					return &armsim.Fault{Lag: mode.lag}
				}
				return nil
			})
			report := s.amend("doctor --yes --json --live "+app, min(len(mode.differs), 1)*6)
			var seen client.ObservationList
			var differs []string
			_ = json.Unmarshal([]byte(report), &seen) // the count below fails too
			for _, o := range seen.Items {
				if o.Agrees == nil || !*o.Agrees {
					differs = append(differs, o.Behaviour+";")
				}
			}
			if strings.Join(differs, "") != mode.differs || len(seen.Items) != 8 || strings.Contains(report, "hunter2") || strings.Contains(report, "scratch") || strings.Contains(report, "0000") {
				t.Errorf("the report is %s", report)
			}
			if r.WantEnv(app, "DB_PASSWORD=hunter2"); len(r.Azure.Secrets(app))+len(r.Azure.Containers(app)[0].Probes) > 0 {
				t.Errorf("it left %s", r.Azure.Document(app))
			}
		})
	}
}

func TestWithoutItsRightsNoCommandPassesForWell(t *testing.T) {
	t.Parallel()
	r := New(t, Options{})
	app := r.App("shop")
	r.Azure.Intercept(func(*http.Request) *armsim.Fault { return &armsim.Fault{Status: 403, Code: "AuthorizationFailed"} })
	r.Start()
	s := shell{t: t, binary: Build(t, "amend"), env: []string{"AMEND_URL=" + r.URL, "AMEND_TOKEN=" + Token}}
	Until(t, "the scan to fail", func() bool { return strings.Contains(r.Get("/v1/targets").Body, "scan_failing") })
	s.amend("targets", 1, "amend doctor")
	s.amend("doctor", 1, "az role assignment create")
	r.Azure.Intercept(nil)
	r.Azure.Withhold("Microsoft.App/containerApps/write")
	s.amend("env set "+app+" A=1 --dry-run", 1, "can read this but not change it")
}
