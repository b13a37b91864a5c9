package kubernetes

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

const (
	helmSecretType  = "helm.sh/release.v1"
	tokenSecretType = "kubernetes.io/service-account-token"
)

// A dataObject is a ConfigMap or a Secret.
type dataObject struct {
	Metadata  metadata `json:"metadata"`
	Type      string   `json:"type"`
	Immutable bool     `json:"immutable"`
	// Data is in base64 in a Secret.
	Data   map[string]string         `json:"data"`
	Binary map[string]jsontext.Value `json:"binaryData"`
}

// A dataSnapshot is one read of such an object. A ConfigMap's keys are the variables of a container with no name, and a Secret's are secrets.
type dataSnapshot struct {
	// base does what is the same as for a workload: patching, and knowing who owns what.
	base snapshot
	dataObject
}

func (l *dataSnapshot) State() remote.State { return l.base.state }

func (c *Cluster) readData(ctx context.Context, a address) (platform.Snapshot, error) {
	l := &dataSnapshot{base: snapshot{cluster: c, address: a}}
	if err := c.api.get(ctx, a.path(), nil, &l.dataObject); err != nil {
		return nil, err
	}
	w, names := workload.Workload{Name: a.name, Secrets: []workload.Setting{}}, slices.Sorted(maps.Keys(l.Data))
	if a.kind == configMap {
		w.Secrets, w.Containers = nil, []workload.Container{{}}
	}
	for _, name := range names {
		if a.kind == configMap {
			w.Containers[0].Env = append(w.Containers[0].Env, workload.Setting{Name: name, Value: new(l.Data[name])})
		} else {
			w.Secrets = append(w.Secrets, workload.UnreadSecret(name))
		}
	}
	l.base.object.Metadata = l.Metadata
	l.base.state = remote.State{Target: c.target(a), Workload: w, Shared: true, Labels: l.Metadata.Labels, ModifiedBy: l.Metadata.lastWriter(),
		Version: fmt.Sprint(l.Metadata.UID, "/", l.Metadata.ResourceVersion), Cleanups: []remote.CleanupKind{remote.ReleaseFields}}
	l.base.state.Owner = l.base.recognise()
	return l, nil
}

// listData lists only names and labels, so that a scan reads no Secret. The right to do even that is optional.
func (c *Cluster) listData(ctx context.Context, namespace string, visit func(platform.Page) error) error {
	for _, k := range dataKinds {
		query := url.Values{}
		if k == secretKind {
			query.Set("fieldSelector", "type!="+helmSecretType+",type!="+tokenSecretType)
		}
		err := eachPage(context.WithValue(ctx, metadataOnly{}, true), c.api, k.collection(namespace), query, func(objects []dataObject) error {
			var page platform.Page
			for _, o := range objects {
				t := c.target(address{namespace: o.Metadata.Namespace, kind: k, name: o.Metadata.Name})
				page.Targets, page.Named = append(page.Targets, t), append(page.Named, remote.State{Target: t, Labels: o.Metadata.Labels})
			}
			return visit(page)
		})
		if err != nil && remote.AsError(err).Code == remote.CodeForbidden {
			err = visit(platform.Page{Unlisted: k.name})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Open implements platform.Opener.
func (l *dataSnapshot) Open(ctx context.Context, need remote.Need) (platform.Snapshot, error) {
	opened := *l
	state := &opened.base.state
	if need.Values {
		state.Workload.Secrets = slices.Clone(state.Workload.Secrets)
		for i, s := range state.Workload.Secrets {
			value, _ := base64.StdEncoding.AppendDecode([]byte{}, []byte(l.Data[s.Name])) // the API server encoded it
			if state.SecretValues = append(state.SecretValues, string(value)); slices.Contains(need.Keys, workload.Key{Kind: workload.KindSecret, Name: s.Name}) {
				state.Workload.Secrets[i].Secret = &workload.Secret{Value: value}
			}
		}
	}
	if !need.Users {
		return &opened, nil
	}
	err := l.base.cluster.listWorkloads(ctx, l.base.namespace, func(page platform.Page) error {
		for _, listed := range page.Listed {
			reader := listed.State()
			if uses := slices.DeleteFunc(reader.Uses, func(u remote.Use) bool { return u.Ref != state.Target.Ref }); len(uses) > 0 {
				state.Readers = append(state.Readers, remote.Reader{Target: reader.Target, Uses: uses})
			}
		}
		return nil
	})
	return &opened, err
}

// Health implements platform.Snapshot.
func (l *dataSnapshot) Health(context.Context, remote.Look) (remote.Health, error) {
	return remote.NotObserved(remote.Stopped, "a "+l.base.kind.title+" runs nothing itself; ask the workloads that read it"), nil
}

// steps touch only the keys that differ. A valid key needs no escaping in a path.
func (l *dataSnapshot) steps(desired workload.Workload) (steps []patchStep) {
	if l.Data == nil {
		steps = append(steps, patchStep{"add", "/data", map[string]string{}})
	}
	was := l.State().Workload
	edits := workload.Diff(was, desired)
	for _, s := range desired.Secrets { // to Diff, a value is no different from one that has not been read
		if key := (workload.Key{Kind: workload.KindSecret, Name: s.Name}); !s.Secret.Unread() && was.Get(key) != nil && was.Get(key).Secret.Unread() {
			edits = append(edits, workload.Edit{Key: key, After: &s})
		}
	}
	for _, e := range edits {
		switch path := "/data/" + e.Key.Name; {
		case e.After == nil:
			steps = append(steps, patchStep{Op: "remove", Path: path})
		case e.After.Secret != nil:
			steps = append(steps, patchStep{"add", path, e.After.Secret.Value})
		default:
			text, _ := e.After.Literal()
			steps = append(steps, patchStep{"add", path, text})
		}
	}
	return steps
}

// Write implements platform.Snapshot.
func (l *dataSnapshot) Write(ctx context.Context, desired workload.Workload, notAfter time.Time) (remote.Progress, error) {
	return l.base.write(ctx, l.steps(desired), notAfter)
}

// DryRun implements platform.DryRunner.
func (l *dataSnapshot) DryRun(ctx context.Context, desired workload.Workload) ([]workload.Warning, error) {
	return l.base.dryRun(ctx, l.steps(desired))
}

// Clean implements platform.Cleaner.
func (l *dataSnapshot) Clean(ctx context.Context, c remote.Cleanup, input remote.ReviewInput) (string, error) {
	return "", l.base.releaseFields(ctx, c.Keys, input)
}
