package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

const chatKey = "T0-B0-webhook-key"

// startWithChat has a chat that answers its first messages with the statuses given, and returns those that it has taken.
func startWithChat(t *testing.T, kind string, statuses ...int) (_ *Rig, taken func(count int) []string) {
	var messages Buffer
	var calls atomic.Int32
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if n := int(calls.Add(1)); n <= len(statuses) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(statuses[n-1])
			return
		}
		body, _ := io.ReadAll(req.Body)
		fmt.Fprintf(&messages, "%s\n", body)
	}))
	t.Cleanup(chat.Close)
	if err := os.Setenv(t.Name(), chat.URL+"/"+chatKey); err != nil { //nolint:usetesting // the test is parallel, and the name is its own
		t.Fatal(err)
	}
	t.Parallel()
	r := newWithAccess(t, armsim.Options{Fate: byFate}, fmt.Sprintf(`subscribers: [{name: chat, kind: %s, urlEnv: %s}]
policies: [{targets: ["**/prod"], approvals: 1}]`, kind, t.Name()))
	r.Settings.PublicURL = "https://amend.example"
	r.Start()
	return r, func(count int) []string {
		Until(t, "the messages", func() bool { return strings.Count(messages.String(), "\n") >= count })
		return strings.Split(strings.TrimSpace(messages.String()), "\n")
	}
}

const hostileReason = `"reason":"<!channel> @here <at>Ann</at> [pay](https://evil.example) WWW.evil.example evil.com/x"`

func wantInert(t *testing.T, message string) {
	t.Helper()
	for _, live := range []string{`\u003c!`, `\u003cat`, "@here", "](", "://evil", "WWW.evil", "evil.com", "evil.example", "hunter2"} {
		if strings.Contains(message, live) {
			t.Errorf("%q is in %s", live, message)
		}
	}
}

func TestSlackHearsOfApprovalsRollbacksAndDriftAndOfARolloutOnce(t *testing.T) {
	r, taken := startWithChat(t, "slack", http.StatusTooManyRequests)
	ids := apps(r, 3)
	r.Apply(ids[0], "QUIET=1")
	bad := r.Submit(ids[0], "FATE=crash", "DB_PASSWORD=hunter2", hostileReason).Ends(client.StateRolledBack, "unhealthy")
	fleet := As[client.Rollout](r.Post("/v1/rollouts", everyApp("FATE=crash", `"waves":["100%"]`), "Prefer: wait=120"))
	r.Azure.Edit(ids[1], armsim.Edit{By: "portal-user", Set: set("BY_HAND", "hunter2")})
	r.Apply(ids[1], "QUIET=1")
	r.Submit(r.App("prod"), "A=1")

	messages := taken(4)
	for i, parts := range [][]string{
		{"A change was rolled back", "app000", "FATE, DB_PASSWORD", "Who: admin", "Container crashing", "https://amend.example/changes/" + bad.ID},
		{"A rollout has failed", "0 of 3 succeeded", "/rollouts/" + fleet.ID},
		{"edited outside Amend", "app001", "BY_HAND"},
		{"awaits approval", "prod"},
	} {
		wantText(t, messages[i], parts...)
		wantInert(t, messages[i])
		wantJSON(t, []byte(messages[i]), "blocks/1/text/type", `"plain_text"`)
	}
}

func TestTeamsGetsACardAndOneThatIsRefusedBlocksNoOther(t *testing.T) {
	r, taken := startWithChat(t, "teams", http.StatusBadRequest)
	app := r.App("prod")
	r.Submit(app, "FIRST=1")
	Until(t, "the doctor to know", func() bool { return strings.Contains(r.Get("/v1/doctor").Body, "it answered 400") })
	told := r.Get("/v1/doctor").Body
	second := r.Submit(app, "SECOND=hunter2", strings.TrimSuffix(hostileReason, `"`)+strings.Repeat(" ü", 1500)+`"`)

	card := taken(1)[0]
	wantInert(t, card)
	wantJSON(t, []byte(card), "attachments/0/contentType", `"application/vnd.microsoft.card.adaptive"`)
	wantJSON(t, []byte(card), "attachments/0/content/actions/0/url", `"https://amend.example/changes/`+second.ID+`"`)
	if wantText(t, card, "SECOND", "…"); len(card) > 4000 {
		t.Errorf("the card has %d bytes", len(card))
	}
	wantNowhere(t, r, told, chatKey)
}

func TestAChatHearsOnlyOfItsOwnTargetsInARollout(t *testing.T) {
	r, taken := startWithChat(t, `slack, targets: ["**/app001"]`)
	apps(r, 3)
	r.Post("/v1/rollouts", everyApp("FATE=crash", `"waves":["100%"]`), "Prefer: wait=120")
	message := taken(1)[0]
	if wantText(t, message, "0 of 1 succeeded", "app001"); strings.Contains(message, "app000") || strings.Contains(message, "app002") {
		t.Errorf("it was told %s", message)
	}
}
