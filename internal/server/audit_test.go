package server_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/cli/audit"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func checkpoint(r *Rig) client.Checkpoint {
	return As[client.Checkpoint](r.Get("/v1/audit/checkpoint"))
}

func verify(r *Rig, saved client.Checkpoint) error {
	return audit.Verify(checkpoint(r), &saved, func(after int64) (*client.LeafList, error) {
		return new(As[client.LeafList](r.Get(fmt.Sprint("/v1/audit/leaves?limit=4&after=", after)))), nil
	})
}

func TestTamperingAsTheDatabasesOwnerIsFoundAndNamed(t *testing.T) {
	t.Parallel()
	const emptyTree = "; DELETE FROM log_hashes; UPDATE log_head SET tree_size = 0"
	for name, tc := range map[string][2]string{
		"edit":            {`UPDATE events SET body = body || ' ' WHERE id = 3`, "event 3 is not what was hashed"},
		"delete":          {`DELETE FROM events WHERE id = 3`, "event 3 is missing"},
		"swap":            {`UPDATE events e SET body = o.body FROM events o WHERE e.id + o.id = 5 AND e.id IN (2, 3)`, "event 2 is not what was hashed"},
		"truncate":        {`DELETE FROM events WHERE id > 7`, "events 8 to 10 are missing"},
		"cut and rehash":  {`DELETE FROM event_positions WHERE position > 5; UPDATE log_head SET size = 5` + emptyTree, "had 10 events and now has 5"},
		"edit and rehash": {`UPDATE events SET body = body || ' ' WHERE id = 3` + emptyTree, "history was rewritten"},
		"another author":  {`UPDATE changes SET request = jsonb_set(request, '{actor,name}', '"eve"') WHERE seq = 2`, "does not agree with event 6"},
		"another end":     {`UPDATE changes SET state = 'failed' WHERE seq = 1`, "does not agree with event 5"},
		"a lost change":   {`DELETE FROM changes WHERE seq = 1`, "does not agree with event 1"},
		"a forged change": {`INSERT INTO changes (id, target_id, seq, actor_id, request_hash, size, request, state, finished_at)
			SELECT 'chg_forged', target_id, 9, actor_id, '', 0, request, state, now() FROM changes LIMIT 1`, "no event records: chg_forged"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			app := r.App("shop")
			r.Apply(app, "A=1", `"labels":{"ticket":"7"}`)
			first := checkpoint(r)
			r.Apply(app, "A=2", `"reason":"<é>"`)
			if err := verify(r, first); err != nil {
				t.Fatal(err)
			}
			saved := checkpoint(r)
			if _, err := pgtest.Connect(t, r.Settings.DatabaseURL).Exec(t.Context(), "SET session_replication_role = replica; "+tc[0]); err != nil {
				t.Fatal(err)
			}
			if err := verify(r, saved); !errors.Is(err, audit.ErrTampered) || !strings.Contains(err.Error(), tc[1]) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestProofsCheckWithTheReferenceImplementation(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	r.Apply(app, "A=1")
	old := checkpoint(r)
	r.Apply(app, "A=2")
	head := checkpoint(r)
	hash := func(text string) tlog.Hash { h, _ := tlog.ParseHash(text); return h }
	proof := func(query string) (hashes []tlog.Hash) {
		for _, text := range As[client.Proof](r.Get(fmt.Sprint("/v1/audit/proof?size=", head.Size, query))).Hashes {
			hashes = append(hashes, hash(text))
		}
		return hashes
	}
	third := As[client.LeafList](r.Get("/v1/audit/leaves?after=2")).Items[0]
	if err := errors.Join(tlog.CheckRecord(proof("&position=3"), head.Size, hash(head.Root), 2, tlog.RecordHash(third.Body)),
		tlog.CheckTree(proof(fmt.Sprint("&from=", old.Size)), head.Size, hash(head.Root), old.Size, hash(old.Root))); err != nil {
		t.Error(err)
	}
	r.Get("/v1/audit/proof?size=999&position=1").WantProblem(422)
}

func TestAnErasedValueIsGoneAndTheLogStillVerifies(t *testing.T) {
	r := start(t)
	app := r.App("shop", "NOTE=fine")
	slip := r.Apply(app, "NOTE=pasted-9e1b7c44")
	mended := r.Apply(app, "NOTE=better")
	saved := checkpoint(r)
	if n := As[client.Erasure](r.Post("/v1/targets/shop/erase", `{"name":"NOTE","changeId":"`+slip.ID+`"}`)).Erased; n != 1 || count(r, "value.erased") != 1 {
		t.Errorf("it erased %d", n)
	}
	all := r.Get("/v1/changes").Body + r.Get("/v1/targets/shop?at="+slip.FinishedAt.Format(time.RFC3339Nano)).Body
	if strings.Contains(all, "9e1b7c44") || !strings.Contains(all, `"erased":true`) || !strings.Contains(all, "fine") {
		t.Errorf("the history is %s", all)
	}
	r.Submit(app, "NOTE=pasted-9e1b7c44", `{"op":"env.remove","name":"X","expect":{"value":"1"}}`).Ends(client.StateConflict, "expect_failed")
	if strings.Contains(r.Get("/v1/changes/"+slip.ID).Body, "9e1b7c44") {
		t.Error("sending the value again brought it back")
	}
	r.Post("/v1/changes/"+mended.ID+"/revert", "").WantProblem(409, "value_erased", "NOTE")
	if err := verify(r, saved); err != nil {
		t.Error(err)
	}
}

func TestRetentionErasesOldValuesAndSparesLiveOnes(t *testing.T) {
	r := startWith(t, Options{Settings: func(s *settings.Settings) { s.ValueRetention = time.Second }})
	app := r.App("shop", "KEPT=k")
	old := r.Apply(app, "A=1")
	r.Apply(app, "A=2")
	old.Until("its value to be erased", func(c Change) bool { return c.Diff[0].After.Erased })
	wantJSON(t, []byte(r.Get("/v1/targets/shop?at="+now()).Body), "containers/0/env", `[{"name":"KEPT","value":"k"},{"name":"A","value":"2"}]`)
	if r.Get("/v1/targets/shop"); count(r, "target.drifted") > 0 || count(r, "value.erased") == 0 {
		t.Errorf("the events are %v", eventTypes(r))
	}
}

func TestDriftAndUnfinishedChangesAreHeldToTheLogToo(t *testing.T) {
	r := start(t)
	app, conn := r.App("shop"), pgtest.Connect(t, r.Settings.DatabaseURL)
	r.Apply(app, "A=1")
	r.Azure.Edit(app, armsim.Edit{Set: set("A", "theirs")})
	Until(t, "the drift", func() bool { return r.Get("/v1/targets/shop").Status == 200 && count(r, "target.drifted") == 1 })
	r.Post("/v1/pause", "")
	r.Submit(app, "A=2")
	saved := checkpoint(r)
	for _, step := range [][2]string{
		{"SELECT 1", "<nil>"},
		{"UPDATE changes SET state = 'succeeded', finished_at = now() WHERE seq = 2", "has ended, and no event does"},
		{"UPDATE target_states SET drift = NULL", "the history of shop does not agree"},
	} {
		if _, err := conn.Exec(t.Context(), step[0]); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(verify(r, saved)); !strings.Contains(got, step[1]) {
			t.Errorf("after %s: %s", step[0], got)
		}
	}
}
