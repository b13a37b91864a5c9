package server_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// start runs a parallel test's server with the default options.
func start(t *testing.T) *Rig {
	t.Helper()
	t.Parallel()
	return Start(t, Options{})
}

func startWith(t *testing.T, opts Options) *Rig {
	t.Helper()
	t.Parallel()
	return Start(t, opts)
}

// onPatch gives the first PATCH requests, up to times, the fault that make returns.
func onPatch(r *Rig, times int32, fault func() *armsim.Fault) (seen *atomic.Int32) {
	seen = new(atomic.Int32)
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if req.Method == http.MethodPatch && seen.Add(1) <= times {
			return fault()
		}
		return nil
	})
	return seen
}

// gathered pauses an app while submit runs, so that its changes share a write.
func gathered(r *Rig, id string, submit func()) {
	path := "/v1/targets/" + url.PathEscape(id)
	As[client.Target](r.Post(path+"/pause", ""))
	submit()
	As[client.Target](r.Post(path+"/resume", ""))
}

// dig returns the JSON at a slash-separated path of names and single-digit indexes.
func dig(t *testing.T, data []byte, path string) any {
	t.Helper()
	var v any
	if err := json.Unmarshal(data, &v); err != nil {
		t.Fatal(err)
	}
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if list, ok := v.([]any); ok {
			v = list[step[0]-'0']
		} else {
			v = v.(map[string]any)[step]
		}
	}
	return v
}

func wantJSON(t *testing.T, data []byte, path, want string) {
	t.Helper()
	if diff := cmp.Diff(dig(t, []byte(want), ""), dig(t, data, path)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", path, diff)
	}
}

const firstContainer = "properties/template/containers/0/"

// wantNowhere fails the test if a text is in the replies, the log or the database.
func wantNowhere(t *testing.T, r *Rig, replies string, texts ...string) {
	t.Helper()
	for place, content := range map[string]string{"a reply": replies, "the log": r.Log.String(), "the database": pgtest.Dump(t, r.Settings.DatabaseURL)} {
		for _, text := range texts {
			if strings.Contains(content, text) {
				t.Errorf("%s is in %s", text, place)
			}
		}
	}
}
