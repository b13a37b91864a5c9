package terraform

import (
	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/workload"
)

// A Live is a target as the server shows it, in the core's types.
type Live struct {
	workload.Workload
	Target *client.LiveTarget
	// Masked has the fingerprint of each masked setting, whose content is then blank or redacted.
	Masked map[workload.Key]string
}

// NewLive converts a reply.
func NewLive(target *client.LiveTarget) Live {
	live := Live{Workload: workload.Workload{Name: target.Name, IsSite: target.Platform == "appservice"}, Target: target, Masked: map[workload.Key]string{}}
	live.Secrets = []workload.Setting{}
	for _, s := range target.Secrets {
		live.Secrets = append(live.Secrets, workload.Setting{Name: s.Name, Secret: &workload.Secret{KeyVaultURL: s.KeyVaultURL, Identity: s.Identity}})
	}
	for _, c := range target.Containers {
		container := workload.Container{Name: c.Name, Init: c.Init}
		for _, v := range c.Env {
			key := workload.Key{Container: c.Name, Kind: workload.KindEnv, Name: v.Name}
			if delete(live.Masked, key); v.Masked {
				live.Masked[key] = v.Fingerprint
			}
			container.Env = append(container.Env, workload.Setting{Name: v.Name, Value: v.Value, SecretRef: v.SecretRef, ValueFrom: workload.FromAPI[workload.Source](v.ValueFrom)})
		}
		for i, p := range []*client.Probe{c.Probes.Liveness, c.Probes.Readiness, c.Probes.Startup} {
			if p == nil {
				continue
			}
			name := workload.ProbeNames[i]
			if p.Masked {
				live.Masked[workload.Key{Container: c.Name, Kind: workload.KindProbe, Name: name}] = p.Fingerprint
			}
			container.Probes = append(container.Probes, workload.Setting{Name: name, Probe: ProbeOf(p)})
		}
		live.Containers = append(live.Containers, container)
	}
	return live
}

// ProbeOf converts a probe, and spells out its timings.
func ProbeOf(p *client.Probe) *workload.Probe {
	return workload.FromAPI[workload.Probe](p).WithTimings()
}

// SecretRef returns a variable's reference as the provider writes it, which on Kubernetes is SECRET/KEY, or "".
func SecretRef(s *workload.Setting) string {
	if from := s.ValueFrom; from != nil && from.SecretKeyRef != nil && (from.SecretKeyRef.Optional == nil || !*from.SecretKeyRef.Optional) {
		return from.SecretKeyRef.Name + "/" + from.SecretKeyRef.Key
	}
	return s.SecretRef
}
