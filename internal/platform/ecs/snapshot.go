package ecs

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"time"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// retreatWithin is how long ECS gets to go back from a failed deployment. It has been known never to do so.
const retreatWithin = time.Minute

// A snapshot is a service, with the revision that it names.
type snapshot struct {
	cluster    cluster
	service    service
	definition definition
	state      remote.State
}

// Read implements platform.Platform.
func (a *Adapter) Read(ctx context.Context, ref string) (platform.Snapshot, error) {
	s, err := a.read(ctx, ref)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (a *Adapter) read(ctx context.Context, ref string) (*snapshot, error) {
	t, err := a.Resolve(ref)
	if err != nil {
		return nil, err
	}
	s := &snapshot{cluster: a.clusterOf(ref)}
	if s.service, err = s.cluster.service(ctx, ref); err != nil {
		return nil, err
	} else if s.service.TaskDefinition == "" {
		return nil, &remote.Error{Class: remote.Denied, Code: codeOtherController, Detail: t.Name + " names no task definition: " + s.service.otherController()}
	} else if s.definition, err = s.cluster.definition(ctx, s.service.TaskDefinition); err != nil {
		return nil, err
	}
	primary := s.service.primary()
	s.state = remote.State{Target: t, Workload: s.definition.workload(t.Name), Version: s.service.version(), Modified: s.service.modified(),
		Revision: path.Base(s.service.TaskDefinition), Tags: s.service.tags(), CameUp: primary.State == completed, Deploys: true, GoesBack: s.service.goesBack()}
	if primary.State == failed && s.state.GoesBack && time.Since(primary.UpdatedAt.time()) < retreatWithin {
		s.state.Busy, s.state.BusyWith = true, "ECS has failed the deployment, and is about to roll it back"
	}
	for _, c := range s.definition.containers {
		s.state.Images = append(s.state.Images, c.Image)
		for _, e := range c.Secrets {
			s.state.Uses = append(s.state.Uses, remote.Use{Kind: remote.KindSecret, Name: e.ValueFrom, By: fmt.Sprintf("variable %q", e.Name), Container: c.Name, Variable: e.Name})
		}
	}
	return s, s.readRetreat(ctx)
}

// readRetreat takes the family's latest revision for the one that failed, once its deployment is no longer listed.
func (s *snapshot) readRetreat(ctx context.Context) error {
	retreat, from := s.service.retreat()
	if retreat == nil {
		return nil
	}
	d, err := s.cluster.definition(ctx, cmp.Or(from, s.definition.family))
	if s.state.Retreat, retreat.From = retreat, d.workload(s.state.Target.Name); err != nil && remote.AsError(err).Retryable() {
		return err
	}
	return nil
}

// State implements platform.Snapshot.
func (s *snapshot) State() remote.State { return s.state }

// Write implements platform.Snapshot. A new revision restarts the service, so only a restart with no edit is forced.
func (s *snapshot) Write(ctx context.Context, desired workload.Workload, notAfter time.Time) (progress remote.Progress, err error) {
	update := request{Cluster: s.cluster.arn, Service: path.Base(s.state.Target.Ref)}
	desired.Restarted = time.Time{}
	if update.ForceNewDeployment = desired.SameTemplate(s.state.Workload); !update.ForceNewDeployment {
		if update.TaskDefinition, err = s.register(ctx, desired, notAfter); err != nil {
			if e := remote.AsError(err); e.Class == remote.Uncertain { // a revision by itself deploys nothing
				return progress, &remote.Error{Class: remote.Transient, Code: e.Code, Detail: e.Detail}
			}
			return progress, err
		}
	}
	switch now, err := s.cluster.service(ctx, s.state.Target.Ref); {
	case err != nil:
		return progress, err
	case now.version() != s.state.Version:
		return progress, &remote.Error{Class: remote.Transient, Code: remote.CodeBusy, Detail: "the service was deployed after Amend read it"}
	}
	progress.CorrelationID, err = s.cluster.callBy(ctx, notAfter, updateService, update, &struct{}{})
	progress.Done = err == nil
	return progress, err
}

// register returns a revision with the desired settings. If the family's latest is that already, an earlier try has made it. Naming
// the same one again is what keeps a repeated update from starting a second deployment.
func (s *snapshot) register(ctx context.Context, desired workload.Workload, notAfter time.Time) (arn string, _ error) {
	wanted := s.definition.registration(desired)
	switch latest, err := s.cluster.definition(ctx, s.definition.family); {
	case err != nil && remote.AsError(err).Retryable():
		return "", err
	case err == nil && fingerprint(latest.registration(latest.workload(""))) == fingerprint(wanted):
		return latest.arn, nil
	}
	var reply struct {
		Definition struct {
			ARN string `json:"taskDefinitionArn"`
		} `json:"taskDefinition"`
	}
	_, err := s.cluster.callBy(ctx, notAfter, registerDefinition, wanted, &reply)
	if err == nil && reply.Definition.ARN == "" {
		err = unanswered(registerDefinition, "ECS did not name the revision that it registered")
	}
	return reply.Definition.ARN, err
}
