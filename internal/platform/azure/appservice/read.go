package appservice

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// properties is the envelope of each of a site's settings.
type properties[T any] struct {
	Properties T `json:"properties"`
}

// snapshot implements platform.Snapshot.
type snapshot struct {
	adapter  *Adapter
	resource resource
	etag     string
	settings settings
	// others are the site's other slots, production among them.
	others []resource
	sticky stickyNames
	state  remote.State
}

func (s *snapshot) State() remote.State { return s.state }

// Read implements platform.Platform. The site comes first, so that any write after it shows in its ETag.
func (a *Adapter) Read(ctx context.Context, ref string) (platform.Snapshot, error) {
	target, err := a.Resolve(ref)
	if err != nil {
		return nil, err
	}
	s := &snapshot{adapter: a}
	if s.etag, err = a.client.Get(ctx, call(target.Ref, "", "read"), &s.resource); err != nil {
		return nil, err
	}
	if own, err := a.Resolve(s.resource.ID); err == nil && own.Key == target.Key {
		target = own // in Azure's letter case
	}
	s.state.Target = target
	var calls errgroup.Group
	for _, read := range []func(context.Context) error{s.readAppSettings, s.readConnections, s.readHealthPath, s.readOthers} {
		calls.Go(func() error { return read(platform.Alongside(ctx)) })
	}
	if err := calls.Wait(); err != nil {
		return nil, err
	}
	s.describe()
	return s, nil
}

func (s *snapshot) readAppSettings(ctx context.Context) (err error) {
	s.settings.app, err = list[*string](ctx, s, appSettingsPath)
	return err
}

func (s *snapshot) readConnections(ctx context.Context) (err error) {
	s.settings.connections, err = list[connection](ctx, s, connectionsPath)
	return err
}

func list[V any](ctx context.Context, s *snapshot, below string) (map[string]V, error) {
	var reply properties[map[string]V]
	err := s.adapter.client.Post(ctx, call(s.state.Target.Ref, below+"/list", "config/list/action"), &reply)
	return reply.Properties, err
}

type webConfig struct {
	HealthCheckPath string `json:"healthCheckPath"`
}

func (s *snapshot) readHealthPath(ctx context.Context) error {
	var reply properties[webConfig]
	_, err := s.adapter.client.Get(ctx, call(s.state.Target.Ref, "/config/web", "config/read"), &reply)
	s.settings.healthPath = reply.Properties.HealthCheckPath
	return err
}

type stickyNames struct {
	AppSettings []string `json:"appSettingNames"`
	Connections []string `json:"connectionStringNames"`
}

// readOthers reads the other slots and, if there are any, what stays behind in a swap.
func (s *snapshot) readOthers(ctx context.Context) error {
	site, _ := split(s.state.Target)
	client, parent := s.adapter.client, s.resource
	if s.state.Target.Kind == kindSlot {
		parent = resource{}
		if _, err := client.Get(ctx, call(site, "", "read"), &parent); err != nil {
			return err
		}
	}
	slots, err := s.adapter.slots(ctx, site, parent)
	s.others = slices.DeleteFunc(append(slots, parent), func(r resource) bool { return strings.EqualFold(r.ID, s.resource.ID) })
	if err == nil && len(s.others) > 0 {
		var reply properties[stickyNames]
		_, err = client.Get(ctx, call(site, "/config/slotConfigNames", "config/read"), &reply)
		s.sticky = reply.Properties
	}
	return err
}

func (s *snapshot) describe() {
	r, state := s.resource, &s.state
	state.Workload = s.settings.workload(state.Target.Name)
	state.InPlace, state.Tags, state.Host, state.Swap = true, r.Tags, r.Properties.Host, r.swap()
	state.Version, state.Modified, state.BusyWith = s.etag+r.Properties.LastModified, r.modified(s.etag), r.obstacle()
	_, own := split(state.Target)
	for _, other := range s.others {
		if strings.EqualFold(other.Properties.SwappingWith, own) {
			state.BusyWith = swapping(slotName(other))
		}
	}
	if state.Busy = state.BusyWith != ""; state.Busy { // its time may yet be exchanged for another
		state.Modified = time.Time{}
	}
	for _, v := range state.Workload.Containers[0].Env {
		if len(s.others) > 0 && s.sticky.keep(v) {
			state.Sticky = append(state.Sticky, v.Name)
		}
	}
}

// keep reports whether a variable stays with its slot in a swap.
func (n stickyNames) keep(v workload.Setting) bool {
	names, name := n.AppSettings, v.Name
	if isConnection(v) {
		_, name = workload.ConnectionOf(v.Name)
		names = n.Connections
	}
	return strings.HasSuffix(name, "_EXTENSION_VERSION") || slices.ContainsFunc(names, func(sticky string) bool { return strings.EqualFold(sticky, name) })
}

func slotName(r resource) string {
	if strings.Count(r.ID, "/") <= 8 {
		return "production"
	}
	return strings.ToLower(path.Base(r.ID))
}
