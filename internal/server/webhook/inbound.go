// Package webhook verifies inbound webhooks and sends outbound ones.
package webhook

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store"
)

// A Delivery is an authentic webhook.
type Delivery struct {
	// Change is a change's JSON body, unless Ignored says why there is none.
	Change  []byte
	Ignored string
	// Key is the same when the sender delivers the event again.
	Key string
	// Origin has what the event says of who and what caused it.
	Origin   change.Actor
	Callback *store.Callback
	// Awaited is true when the sender reads the answer, so that a refusal should
	// be an error. Other senders switch a hook off when it gives errors.
	Awaited bool
}

// Receive finds the change in a delivery that is Authentic.
func Receive(hook access.Hook, r *http.Request, body []byte) (Delivery, error) {

	if hook.Kind == access.GitHub && bytes.HasPrefix(body, []byte("payload=")) {
		form, _ := url.ParseQuery(string(body))
		body = []byte(form.Get("payload"))
	}
	e := event(body)
	d := Delivery{Change: body, Key: r.Header.Get("Webhook-Id"), Awaited: hook.Kind == access.Standard}
	fixedBody := false
	switch hook.Kind {
	case access.GitHub:
		// Only the body is signed, so the delivery's id could be changed to replay it.
		d.Key, d.Change = cmp.Or(e.text("deployment.id"), string(body)), []byte(e.text("deployment.payload"))
		d.Origin = change.Actor{OnBehalfOf: e.text("sender.login"), Repository: e.text("repository.full_name"),
			Commit: cmp.Or(e.text("deployment.sha"), e.text("after")), RunURL: e.text("workflow_run.html_url")}
		fixedBody = r.Header.Get("X-GitHub-Event") != "deployment" || e.text("deployment.task") != "amend" || e.text("deployment_status") != ""
	case access.GitLab:
		if uuid := r.Header.Get("X-Gitlab-Event-UUID"); d.Key == "" && uuid != "" { // several events can share it
			d.Key = uuid + string(body)
		}
		d.Origin = change.Actor{OnBehalfOf: cmp.Or(e.text("user.username"), e.text("user_username")),
			Repository: e.text("project.path_with_namespace"), Commit: cmp.Or(e.text("checkout_sha"), e.text("object_attributes.sha"), e.text("short_sha"))}
		fixedBody = e.text("object_kind") != ""
	case access.AzureDevOps:
		d.Key, fixedBody = e.text("id"), e.text("eventType") != ""
		if r.Header.Get("PlanUrl") != "" {
			if err := d.fromTask(hook, r.Header); err != nil {
				return d, err
			}
		}
	}
	// An event is known by its body if need be. A bare change is not, since it can rightly be sent again.
	if d.Key = cmp.Or(d.Key, r.Header.Get("Idempotency-Key")); hook.Kind == access.GitHub && !hook.Change.IsZero() || d.Key == "" && fixedBody {
		d.Key = string(body)
	}
	if d.Key != "" {
		d.Key = access.Hash(d.Key)
	}
	d.choose(hook, e, fixedBody)
	return d, nil
}

// choose settles whether there is a change, and whether it is the body's or the hook's own.
func (d *Delivery) choose(hook access.Hook, e event, fixedBody bool) {
	for path, want := range hook.Match {
		if e.text(path) != want {
			d.Ignored = fmt.Sprintf("its %s is not %q", path, want)
			return
		}
	}
	switch {
	case hook.Kind == access.GitHub && e.text("zen") != "":
		d.Ignored = "it is a ping"
	case !hook.Change.IsZero():
		d.Change, d.Ignored = e.fill(hook)
	case fixedBody:
		d.Ignored = "it does not ask for a change"
	}
}

// Authentic verifies a delivery over its raw body. The scheme comes from the hook's settings, never from the request.
func Authentic(hook access.Hook, r *http.Request, body []byte) bool {
	same := func(got, want string) bool { return hmac.Equal([]byte(access.Hash(got)), []byte(access.Hash(want))) }
	switch {
	case hook.Kind == access.GitHub:
		mac := hmac.New(sha256.New, []byte(hook.Value))
		mac.Write(body)
		return same(r.Header.Get("X-Hub-Signature-256"), "sha256="+hex.EncodeToString(mac.Sum(nil)))
	case hook.Kind == access.AzureDevOps:
		_, password, _ := r.BasicAuth()
		return same(password, hook.Value) || same(r.Header.Get("Authorization"), "Bearer "+hook.Value)
	case hook.Kind == access.GitLab && !strings.HasPrefix(hook.Value, "whsec_"):
		return same(r.Header.Get("X-Gitlab-Token"), hook.Value)
	}
	signer, err := standard.NewWebhook(hook.Value)
	return err == nil && signer.Verify(body, r.Header) == nil
}

// An event is a sender's JSON.
type event json.RawMessage

// text returns the field at a dotted path: a string's content, any other value's JSON, or "".
func (e event) text(path string) string {
	dec := jsontext.NewDecoder(bytes.NewBuffer(e), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) // it copies nothing, and an event can be large
	for step := range strings.SplitSeq(path, ".") {
		if !enter(dec, step) {
			return ""
		}
	}
	value, _ := dec.ReadValue()
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return strings.ReplaceAll(text, "\x00", "")
}

// enter moves a decoder to a field of the object, or an item of the array, that comes next.
func enter(dec *jsontext.Decoder, step string) bool {
	opening, _ := dec.ReadToken()
	inObject := opening.Kind() == '{'
	if !inObject && opening.Kind() != '[' {
		return false
	}
	for i := 0; dec.PeekKind() != '}' && dec.PeekKind() != ']'; i++ {
		name := jsontext.Int(int64(i))
		if inObject {
			name, _ = dec.ReadToken() // skipping meets any error again
		}
		if name.String() == step {
			return true
		} else if dec.SkipValue() != nil {
			break
		}
	}
	return false
}
