package kubernetes

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// fieldManager is part of Amend's public interface: other tools' ignore rules
// can name it. It must not start with "kubectl", whose fields Flux strips.
const fieldManager = "amend"

// restartedAt is the annotation by which kubectl restarts a workload too, so restarts leave only the one.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

// snapshot implements platform.Snapshot.
type snapshot struct {
	cluster *Cluster
	address
	object object
	// containers are in the order of the workload's: the main ones, then the init ones.
	containers []container
	mainCount  int
	state      remote.State
}

type variable struct {
	Name      string           `json:"name"`
	Value     *string          `json:"value,omitzero"`
	ValueFrom *workload.Source `json:"valueFrom,omitzero"`
	Unknown   jsontext.Value   `json:",embed"`
}

func (l *snapshot) State() remote.State { return l.state }

func (l *snapshot) parse() error {
	template := l.object.Spec.Template
	if l.kind == cronJob {
		template = l.object.Spec.JobTemplate.Spec.Template
	}
	spec := template.Spec
	l.containers, l.mainCount = slices.Concat(spec.Containers, spec.InitContainers), len(spec.Containers)
	meta := l.object.Metadata
	// The resource version also moves with the status, so it does not tell of a write.
	l.state = remote.State{Target: l.cluster.target(l.address), Workload: workload.Workload{Name: l.name},
		Version: fmt.Sprint(meta.UID, "/", meta.Generation), Revision: fmt.Sprint("generation ", meta.Generation), Labels: meta.Labels,
		Cleanups: []remote.CleanupKind{remote.ReleaseFields}}
	if l.kind == statefulSet {
		l.state.Cleanups = append(l.state.Cleanups, remote.Unblock)
	}
	for i, raw := range l.containers {
		c, err := raw.decode()
		if err != nil {
			return remote.Unreadable(raw.Name, l.name)
		}
		c.Init, l.state.Images = i >= l.mainCount, append(l.state.Images, raw.Image)
		l.state.Workload.Containers = append(l.state.Workload.Containers, c)
	}
	l.state.Workload.Restarted, _ = time.Parse(time.RFC3339, template.Metadata.Annotations[restartedAt]) // any other text is no mark of Amend's
	l.state.Owner, l.state.ModifiedBy, l.state.Uses = l.recognise(), meta.lastWriter(), l.uses(template)
	return nil
}

// lastWriter leaves out Amend. Removing a field leaves no entry, so then it can be an earlier writer.
func (m metadata) lastWriter() (manager string) {
	latest := ""
	for _, e := range m.ManagedFields {
		if e.Manager != fieldManager && e.Subresource == "" && e.Time >= latest {
			latest, manager = e.Time, e.Manager
		}
	}
	return manager
}

func (c container) decode() (workload.Container, error) {
	out := workload.Container{Name: c.Name}
	if len(c.Ports) == 1 {
		out.Port = c.Ports[0].ContainerPort
	}
	var env []variable
	if len(c.Env) > 0 {
		if err := json.Unmarshal(c.Env, &env); err != nil {
			return out, err
		}
	}
	for _, v := range env {
		out.Env = append(out.Env, workload.Setting{Name: v.Name, Value: v.Value, ValueFrom: v.ValueFrom, Unknown: v.Unknown})
	}
	for i, raw := range []jsontext.Value{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		if raw.Kind() == '{' {
			s := workload.Setting{Name: workload.ProbeNames[i]}
			if err := json.Unmarshal(raw, &s.Probe); err != nil {
				return out, err
			}
			out.Probes = append(out.Probes, s)
		}
	}
	return out, nil
}

// locate returns a container, with the name of its list and its index there.
func (l *snapshot) locate(name string) (c container, list string, index int) {
	i := slices.IndexFunc(l.containers, func(c container) bool { return c.Name == name })
	if i >= l.mainCount {
		return l.containers[i], "initContainers", i - l.mainCount
	}
	return l.containers[i], "containers", i
}

// A patchStep is one step of a JSON Patch. A strategic merge would not do: it
// merges variables by name, which loses duplicates, and cannot swap a handler.
type patchStep struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitzero"`
}

func (l *snapshot) steps(desired workload.Workload) (steps []patchStep) {
	for i, was := range l.state.Workload.Containers {
		now := desired.Containers[i]
		raw, list, index := l.locate(was.Name)
		path := fmt.Sprintf("/%s/%s/%d/", strings.Join(l.kind.podSpec, "/"), list, index)
		if !workload.Identical(was.Env, now.Env) {
			steps = append(steps, patchStep{"add", path + "env", platform.Splice(raw.Env, was.Env, now.Env, func(s workload.Setting) variable {
				return variable{Name: s.Name, Value: s.Value, ValueFrom: s.ValueFrom, Unknown: s.Unknown}
			})})
		}
		for _, name := range workload.ProbeNames {
			key := workload.Key{Container: was.Name, Kind: workload.KindProbe, Name: name}
			switch old, probe := l.state.Workload.Get(key), desired.Get(key); {
			case probe == nil && old != nil:
				steps = append(steps, patchStep{Op: "remove", Path: path + name + "Probe"})
			case probe != nil && (old == nil || !workload.Identical([]workload.Setting{*old}, []workload.Setting{*probe})):
				steps = append(steps, patchStep{"add", path + name + "Probe", probe.Probe})
			}
		}
	}
	if !desired.Restarted.Equal(l.state.Workload.Restarted) {
		annotations := map[string]string{}
		maps.Copy(annotations, l.object.Spec.Template.Metadata.Annotations)
		annotations[restartedAt] = desired.Restarted.Format(time.RFC3339Nano)
		steps = append(steps, patchStep{"add", "/spec/template/metadata/annotations", annotations})
	}
	return steps
}

// patch applies steps only if the object is still as it was read; if not, the answer is 409.
func (l *snapshot) patch(ctx context.Context, steps []patchStep, query url.Values) (warnings []string, _ error) {
	body, err := json.Marshal(append([]patchStep{{"replace", "/metadata/resourceVersion", l.object.Metadata.ResourceVersion}}, steps...))
	if err != nil {
		return nil, &remote.Error{Class: remote.Rejected, Code: remote.CodeRejected, Detail: "the patch cannot be encoded"}
	}
	query.Set("fieldManager", fieldManager)
	_, warnings, err = l.cluster.api.do(ctx, http.MethodPatch, l.path(), query, body)
	return warnings, err
}

// Write implements platform.Snapshot.
func (l *snapshot) Write(ctx context.Context, desired workload.Workload, notAfter time.Time) (remote.Progress, error) {
	return l.write(ctx, l.steps(desired), notAfter)
}

// write can arrive late, since the resource version keeps it from overwriting anyone.
func (l *snapshot) write(ctx context.Context, steps []patchStep, notAfter time.Time) (remote.Progress, error) {
	if time.Now().After(notAfter) {
		return remote.Progress{}, remote.Late()
	}
	_, err := l.patch(ctx, steps, url.Values{})
	return remote.Progress{Done: true}, err
}

// DryRun implements platform.DryRunner.
func (l *snapshot) DryRun(ctx context.Context, desired workload.Workload) ([]workload.Warning, error) {
	return l.dryRun(ctx, l.steps(desired))
}

func (l *snapshot) dryRun(ctx context.Context, steps []patchStep) (warnings []workload.Warning, _ error) {
	texts, err := l.patch(ctx, steps, url.Values{"dryRun": {"All"}})
	for _, text := range texts {
		warnings = append(warnings, workload.Warning{Code: "platform_warning", Detail: text})
	}
	return warnings, err
}

// Clean implements platform.Cleaner.
func (l *snapshot) Clean(ctx context.Context, c remote.Cleanup, input remote.ReviewInput) (string, error) {
	if c.Kind == remote.Unblock {
		return l.deleteStuckPod(ctx)
	}
	return "", l.releaseFields(ctx, c.Keys, input)
}
