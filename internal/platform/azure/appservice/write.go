package appservice

import (
	"context"
	"net/http"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

var errMoved = &remote.Error{Class: remote.Transient, Code: remote.CodeBusy, Detail: "someone else wrote to the site first"}

// A part is one of the calls that a write may need.
type part struct {
	method, below string
	content       any
	// unmoved fails if what the call replaces is no longer as it was read.
	unmoved func(context.Context) error
}

func replacing[V any](s *snapshot, below string, was, now map[string]V) []part {
	same := func(a, b map[string]V) bool { return len(a)+len(b) == 0 || reflect.DeepEqual(a, b) }
	if same(was, now) {
		return nil
	}
	return []part{{method: http.MethodPut, below: below, content: now, unmoved: func(ctx context.Context) error {
		fresh, err := list[V](ctx, s, below)
		if err == nil && !same(was, fresh) {
			return errMoved
		}
		return err
	}}}
}

// Write sends each part that differs. Any of them restarts the site, so a restart needs a call only by itself.
func (s *snapshot) Write(ctx context.Context, desired workload.Workload, notAfter time.Time) (progress remote.Progress, _ error) {
	was, now := s.settings, s.settings.with(workload.Diff(s.state.Workload, desired))
	parts := append(replacing(s, connectionsPath, was.connections, now.connections), replacing(s, appSettingsPath, was.app, now.app)...)
	if was.healthPath != now.healthPath { // it goes alone, since a body with more could replace the settings
		parts = append(parts, part{method: http.MethodPatch, below: "/config/web", content: webConfig{now.healthPath}})
	}
	if parts == nil {
		parts = []part{{method: http.MethodPost, below: "/restart"}}
	}
	for i, p := range parts {
		sent, err := s.send(ctx, p, i == 0, notAfter)
		if err != nil && i > 0 {
			partly := *remote.AsError(err)
			partly.Class = remote.Uncertain
			return progress, &partly
		} else if err != nil {
			return progress, err
		}
		sent.Crossed = sent.Crossed || progress.Crossed
		progress = sent
	}
	return progress, nil
}

// send reads again just before it writes, since there is no lock, and ARM is not known to honour If-Match.
func (s *snapshot) send(ctx context.Context, p part, first bool, notAfter time.Time) (remote.Progress, error) {
	client, ref := s.adapter.client, s.state.Target.Ref
	body, err := json.Marshal(properties[any]{p.content}, json.Deterministic(true))
	if err != nil {
		return remote.Progress{}, &remote.Error{Class: remote.Rejected, Code: remote.CodeRejected, Detail: "the settings cannot be encoded: " + err.Error()}
	}
	var fresh resource
	etag, err := client.Get(ctx, call(ref, "", "read"), &fresh)
	if why := fresh.obstacle(); err == nil && why != "" {
		err = &remote.Error{Class: remote.Transient, Code: remote.CodeBusy, Detail: why}
	} else if err == nil && (first && etag != s.etag || fresh.swap() != s.resource.swap()) {
		err = errMoved
	} else if err == nil && p.unmoved != nil {
		err = p.unmoved(ctx)
	}
	if err != nil {
		unsent := *remote.AsError(err)
		if unsent.Class == remote.Uncertain {
			unsent.Class = remote.Transient
		}
		return remote.Progress{}, &unsent
	}
	write := arm.Write{Call: call(ref, p.below, "config/write"), Method: p.method, Body: body, IfMatch: etag, NotAfter: notAfter}
	if p.content == nil {
		write.Call, write.Body, write.IfMatch = call(ref, p.below, "restart/action"), []byte("{}"), ""
	}
	accepted, err := client.Write(ctx, write)
	accepted.Done = err == nil && accepted.Status != http.StatusAccepted
	// Only this reply has the ETag that the site had before the write. The others have a new one.
	accepted.Crossed = p.below == appSettingsPath && etag != "" && accepted.ETag != "" && accepted.ETag != etag
	return accepted.Progress, err
}

// WriteIfMatch implements platform.Tester, for app settings.
func (s *snapshot) WriteIfMatch(ctx context.Context, desired workload.Workload, etag string) (remote.Progress, error) {
	body, _ := json.Marshal(properties[map[string]*string]{s.settings.with(workload.Diff(s.state.Workload, desired)).app}) // they were decoded from JSON
	accepted, err := s.adapter.client.Write(ctx, arm.Write{Call: call(s.state.Target.Ref, appSettingsPath, "config/write"), Method: http.MethodPut, Body: body, IfMatch: etag, NotAfter: time.Now().Add(time.Minute)})
	accepted.Done = err == nil && accepted.Status != http.StatusAccepted
	return accepted.Progress, err
}

// HasETag implements platform.Tester.
func (s *snapshot) HasETag() bool { return s.etag != "" }
