package webhook

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amend/amend/internal/access"
)

// The vectors are those that GitHub and the Standard Webhooks project publish.
func TestThePublishedSignatureVectorsPass(t *testing.T) {
	check := func(t *testing.T, kind, secret, body string, header http.Header) {
		hook, r := access.Hook{Kind: kind, Secret: access.Secret{Value: secret}}, &http.Request{Header: header}
		if !Authentic(hook, r, []byte(body)) || Authentic(hook, r, []byte(body+" ")) {
			t.Errorf("%s gets its vector wrong", kind)
		}
	}
	check(t, access.GitHub, "It's a Secret to Everybody", "Hello, World!",
		http.Header{"X-Hub-Signature-256": {"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}})
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Unix(1614265330, 0))) // the fake clock jumps to the vector's time
		for _, kind := range []string{access.Standard, access.GitLab} {
			check(t, kind, "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", `{"test": 2432232314}`, http.Header{"Webhook-Id": {"msg_p5jXN8AQM9LWM0D4loKWxJek"},
				"Webhook-Timestamp": {"1614265330"}, "Webhook-Signature": {"v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="}})
		}
	})
}
