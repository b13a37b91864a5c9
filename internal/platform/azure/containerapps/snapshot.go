package containerapps

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// resource is the part of an app or a job that Amend reads.
type resource struct {
	ID         string            `json:"id"`
	ETag       string            `json:"etag"`
	Tags       map[string]string `json:"tags"`
	SystemData struct {
		// LastModifiedAt is in UTC, and a read gives it without the zone.
		LastModifiedAt string `json:"lastModifiedAt"`
		LastModifiedBy string `json:"lastModifiedBy"`
	} `json:"systemData"`
	Properties struct {
		ProvisioningState  string `json:"provisioningState"`
		LatestRevisionName string `json:"latestRevisionName"`
		LatestReady        string `json:"latestReadyRevisionName"`
		LatestFQDN         string `json:"latestRevisionFqdn"`
		RunningStatus      string `json:"runningStatus"`
		EventStream        string `json:"eventStreamEndpoint"`
		Configuration      struct {
			TargetLabel         string        `json:"targetLabel"`
			ActiveRevisionsMode string        `json:"activeRevisionsMode"`
			Secrets             []secretEntry `json:"secrets"`
			Registries          []struct {
				Server            string `json:"server"`
				PasswordSecretRef string `json:"passwordSecretRef"`
			} `json:"registries"`
			EventTrigger struct {
				Scale scale `json:"scale"`
			} `json:"eventTriggerConfig"`
			Ingress *struct {
				FQDN       string        `json:"fqdn"`
				TargetPort int32         `json:"targetPort"`
				Traffic    []trafficRule `json:"traffic"`
			} `json:"ingress"`
		} `json:"configuration"`
		Template template `json:"template"`
	} `json:"properties"`
}

type template struct {
	RevisionSuffix string      `json:"revisionSuffix"`
	Containers     []container `json:"containers"`
	InitContainers []container `json:"initContainers"`
	Volumes        []volume    `json:"volumes"`
	Scale          scale       `json:"scale"`
}

// snapshot implements platform.Snapshot.
type snapshot struct {
	adapter  *Adapter
	resource resource
	etag     string
	state    remote.State
	// Open reads the rest.
	listed   map[string]secretEntry
	authUses []remote.Use
	active   []activeRevision
}

func (l *snapshot) State() remote.State { return l.state }

func (l *snapshot) parse(target remote.Target) error {
	p := &l.resource.Properties
	l.etag = cmp.Or(l.etag, l.resource.ETag)
	l.state = remote.State{
		Target:     target,
		Workload:   workload.Workload{Name: target.Name, Secrets: []workload.Setting{}, Restarted: markOf(p.Template.RevisionSuffix)},
		Version:    l.resource.SystemData.LastModifiedAt + l.etag,
		Revision:   p.LatestRevisionName,
		ModifiedBy: l.resource.SystemData.LastModifiedBy,
		Tags:       l.resource.Tags,
		CameUp:     p.LatestReady == p.LatestRevisionName,
	}
	// One that cannot be read leaves the order of reads unknown.
	l.state.Modified, _ = time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(l.resource.SystemData.LastModifiedAt, "Z"))
	if !l.singleMode() {
		l.state.Cleanups, l.state.Traffic = []remote.CleanupKind{remote.RestartRevisions, remote.Deactivate}, l.routes()
		l.state.RevisionHost = p.LatestFQDN
	}
	if ingress := p.Configuration.Ingress; ingress != nil {
		l.state.Host = ingress.FQDN
	}
	switch strings.ToLower(p.ProvisioningState) {
	case "succeeded", "":
	case "failed", "canceled", "cancelled":
		l.state.Failed = true
	default: // ARM's rule is that any other state is not final
		l.state.Busy = true
	}
	for i, list := range [][]container{p.Template.Containers, p.Template.InitContainers} {
		for _, raw := range list {
			c, err := raw.decode()
			if err != nil {
				return remote.Unreadable(c.Name, target.Name)
			}
			c.Init, l.state.Images = i == 1, append(l.state.Images, string(raw["image"]))
			if ingress := p.Configuration.Ingress; ingress != nil && !c.Init && len(list) == 1 {
				c.Port = ingress.TargetPort
			}
			l.state.Workload.Containers = append(l.state.Workload.Containers, c)
		}
	}
	for _, entry := range p.Configuration.Secrets {
		entry.Value = nil
		l.state.Workload.Secrets = append(l.state.Workload.Secrets, entry.setting())
	}
	l.state.Uses = l.uses(l.state.Workload)
	return nil
}

// Write patches the template, and the secrets if they are edited. The rest of the configuration
// is left out, and the environment and identity would need more rights.
func (l *snapshot) Write(ctx context.Context, desired workload.Workload, notAfter time.Time) (remote.Progress, error) {
	var patch struct {
		Properties struct {
			Configuration struct {
				Secrets []secretEntry `json:"secrets"`
			} `json:"configuration,omitzero"`
			Template struct {
				// ARM replaces an array whole, so each has every container, complete.
				Containers     []container    `json:"containers"`
				InitContainers []container    `json:"initContainers,omitzero"`
				RevisionSuffix jsontext.Value `json:"revisionSuffix,omitzero"`
			} `json:"template"`
		} `json:"properties"`
	}
	read, template := l.resource.Properties.Template, &patch.Properties.Template
	initEdited := false
	for i, was := range l.state.Workload.Containers {
		now := desired.Containers[i]
		if was.Init {
			template.InitContainers = append(template.InitContainers, read.InitContainers[i-len(read.Containers)].edited(was, now))
			initEdited = initEdited || !workload.Identical(was.Env, now.Env) || !workload.Identical(was.Probes, now.Probes)
		} else {
			template.Containers = append(template.Containers, read.Containers[i].edited(was, now))
		}
	}
	if !initEdited {
		template.InitContainers = nil
	}
	switch was := l.state.Workload; {
	case l.state.Target.Kind != kindApp:
	case !desired.Restarted.Equal(was.Restarted):
		template.RevisionSuffix = jsontext.Value(strconv.Quote(suffixFor(desired.Restarted)))
	case l.listed == nil || l.state.Failed || !desired.SameTemplate(was):
		// Left out, the last custom suffix would be used again, and the new revision refused.
		template.RevisionSuffix = jsontext.Value("null")
	}
	if !workload.Identical(desired.Secrets, l.state.Workload.Secrets) {
		if l.listed == nil {
			return remote.Progress{}, &remote.Error{Class: remote.Rejected, Code: remote.CodeRejected, Detail: "the secrets have not been read, so they cannot be sent back"}
		}
		patch.Properties.Configuration.Secrets = l.secretsFor(desired)
	}
	body, err := json.Marshal(patch, json.Deterministic(true))
	if err != nil {
		return remote.Progress{}, &remote.Error{Class: remote.Rejected, Code: remote.CodeRejected, Detail: "the template cannot be encoded: " + err.Error()}
	}
	accepted, err := l.adapter.client.Write(ctx, arm.Write{Call: l.adapter.call(l.state.Target, "", "write"), Method: http.MethodPatch, Body: body, IfMatch: l.etag, NotAfter: notAfter})
	return accepted.Progress, err
}

// WriteIfMatch implements platform.Tester.
func (l *snapshot) WriteIfMatch(ctx context.Context, desired workload.Workload, etag string) (remote.Progress, error) {
	other := *l
	other.etag = etag
	return other.Write(ctx, desired, time.Now().Add(time.Minute))
}

// HasETag implements platform.Tester.
func (l *snapshot) HasETag() bool { return l.etag != "" }
