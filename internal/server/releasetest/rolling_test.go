//go:build unix

package releasetest

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/amend/amend/client"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
)

func TestAReleasedReplicaLeavesNewerWorkAloneAndCarriesOnWithItsOwn(t *testing.T) {
	Slow(t)
	eachRelease(t, func(t *testing.T, dir string) {
		r := New(t, Options{Settings: func(s *settings.Settings) { s.Config = accessFile(t) }})
		queued, guarded, member, own := r.App("queued"), r.App("guarded"), r.App("member"), r.App("own")
		old := API{T: t, Token: Token, URL: Spawn(t, buildRelease(t, dir), Environment(t, r.Settings.ARMEndpoint, "DATABASE_URL="+r.Settings.DatabaseURL, "AMEND_SOAK=0s",
			"AMEND_ADMIN_TOKEN="+Token, "AMEND_ENCRYPTION_KEY="+r.Settings.EncryptionKey, "AMEND_AZURE_SCOPES="+Group, "AMEND_CONFIG="+r.Settings.Config)).URL(t)}
		old.Apply(queued, "OLD=1")

		r.Start()
		As[client.Status](r.Post("/v1/pause", ""))
		waiting, unapproved := r.Submit(queued, "A=1"), r.Submit(guarded, "A=1")
		rollout := "/v1/rollouts/" + As[client.Rollout](r.Post("/v1/rollouts", `{"targets":["`+member+`"],"operations":[{"op":"env.set","name":"A","value":"1"}]}`)).ID
		r.Stop()

		As[client.Status](old.Post("/v1/resume", ""))
		behind := old.Submit(queued, "B=1")
		old.Apply(own, "A=1") // by now it has claimed all that it can
		r.WantEnv(queued, "OLD=1")
		r.WantEnv(member, "")
		old.Post(rollout+"/cancel", "").WantProblem(http.StatusServiceUnavailable)
		API{T: t, URL: old.URL, Token: "ann"}.Post("/v1/changes/"+unapproved.ID+"/approve", "").WantProblem(http.StatusServiceUnavailable)

		r.Start()
		for _, id := range []string{waiting.ID, behind.ID} {
			r.Change(r.Get("/v1/changes/"+id)).Ends(client.StateSucceeded, "")
		}
		if ended := As[client.Rollout](r.Get(rollout, "Prefer: wait=60")); ended.State != client.RolloutStateSucceeded {
			t.Errorf("the rollout is %s", ended.State)
		}
		r.Stop()
		old.Apply(queued, "C=1") // once the newer work has ended, the target is anyone's again
		r.WantEnv(queued, "OLD=1 A=1 B=1 C=1")
	})
}

// buildRelease builds a release's server from the repository's history.
func buildRelease(t *testing.T, dir string) string {
	source, commit := t.TempDir(), strings.TrimSpace(string(read(dir, "commit.txt")))
	if out, err := exec.CommandContext(t.Context(), "git", "-C", "../../..", "archive", "--output="+source+"/source.tar", commit).CombinedOutput(); err != nil {
		t.Skipf("the release is not in this checkout's history: %s", out)
	}
	build := exec.CommandContext(t.Context(), "sh", "-c", "tar -xf source.tar && go build -o server ./cmd/server")
	build.Dir = source
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return source + "/server"
}
