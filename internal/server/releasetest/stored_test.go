//go:build unix

package releasetest

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/cli/audit"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func TestWhatAReleaseStoredOpensWholeAndItsWorkEndsRightly(t *testing.T) {
	if *recordTo != "" {
		record(t, "commit.txt", must(exec.CommandContext(t.Context(), "git", "rev-parse", "HEAD").Output()))
		recordDatabase(t)
	}
	eachRelease(t, func(t *testing.T, dir string) {
		r, was := restore(t, dir)
		r.Start()
		for path, etag := range was.ETags {
			if now := r.Get(path).Header.Get("ETag"); now != etag {
				t.Errorf("the ETag of %s was %s, and is %s", path, etag, now)
			}
		}
		for path, reply := range was.Replies {
			var released any
			if err := json.Unmarshal(reply, &released); err != nil {
				t.Fatal(err)
			}
			wantWithin(t, path, released, As[any](r.Get(path)))
		}
		for _, repeat := range was.Repeats {
			if again := r.Post(repeat.Path, repeat.Body, "Idempotency-Key: "+repeat.Key, contentType(repeat.Path)); As[struct{ ID string }](again).ID != repeat.ID {
				t.Errorf("a repeat of %s gave %s", repeat.ID, again.Body)
			}
		}
		if shown := r.Post("/v1/targets/shop/reveal", `{"name":"NOTE"}`).Body; !strings.Contains(shown, "marked-by-hand") || strings.Contains(r.Get("/v1/targets/shop").Body, "marked-by-hand") {
			t.Errorf("a marked value is not masked, or is revealed as %s", shown)
		}
		finish(r, was)
		err := audit.Verify(As[client.Checkpoint](r.Get("/v1/audit/checkpoint")), &was.Checkpoint, func(after int64) (*client.LeafList, error) {
			return new(As[client.LeafList](r.Get(fmt.Sprint("/v1/audit/leaves?after=", after)))), nil
		})
		if err != nil {
			t.Error(err)
		}
	})
}

// restore returns a rig, not started, on a release's database and the apps as it left them.
func restore(t *testing.T, dir string) (*Rig, recording) {
	r := New(t, Options{Azure: armsim.Options{Fate: fate}, Settings: func(s *settings.Settings) { s.EncryptionKey, s.Config = encryptionKey, accessFile(t) }})
	must(pgtest.Connect(t, r.Settings.DatabaseURL).Exec(t.Context(), string(read(dir, "database.sql"))))
	var was recording
	if err := json.Unmarshal(read(dir, "recording.json"), &was); err != nil {
		t.Fatal(err)
	}
	for _, app := range was.Apps {
		r.Add(app)
	}
	return r, was
}

func finish(r *Rig, was recording) {
	approver := API{T: r.T, URL: r.URL, Token: "ann"}
	for path, want := range was.Unfinished {
		if As[struct{ State string }](r.Get(path)).State == "awaiting_approval" {
			if strings.Contains(path, "/rollouts/") { // the release kept no diffs for it
				As[any](approver.Get(path + "/plan"))
			}
			As[any](approver.Post(path+"/approve", ""))
		}
		if reply := r.Get(path, "Prefer: wait=60"); As[struct{ State string }](reply).State != want {
			r.T.Errorf("it should have ended %s: %s", want, reply.Body)
		}
	}
	for app, env := range was.Env {
		r.WantEnv(app, env)
	}
	if writes := r.Writes(AppID("sent-and-landed")); len(writes) > 0 {
		r.T.Error("a write that had landed was made again")
	}
}

// wantWithin fails the test unless today's JSON has all that the release's had. It may have more fields.
func wantWithin(t *testing.T, path string, released, now any) {
	switch was := released.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range was {
			wantWithin(t, path+" "+name, value, fields[name])
		}
	case []any:
		items, _ := now.([]any)
		if len(items) != len(was) {
			t.Errorf("%s was %v, and is %v", path, was, now)
			return
		}
		for i, item := range was {
			wantWithin(t, fmt.Sprint(path, " ", i), item, items[i])
		}
	default:
		if released != now {
			t.Errorf("%s was %v, and is %v", path, released, now)
		}
	}
}
