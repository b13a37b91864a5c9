package ecs

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/remote"
)

type service struct {
	ARN            string       `json:"serviceArn"`
	Status         string       `json:"status"`
	TaskDefinition string       `json:"taskDefinition"`
	DesiredCount   int          `json:"desiredCount"`
	Deployments    []deployment `json:"deployments"`
	Events         []event      `json:"events"`
	Tags           []tag        `json:"tags"`
	Controller     struct {
		Type string `json:"type"`
	} `json:"deploymentController"`
	Configuration struct {
		Breaker guard `json:"deploymentCircuitBreaker"`
		Alarms  guard `json:"alarms"`
	} `json:"deploymentConfiguration"`
}

type deployment struct {
	ID             string    `json:"id"`
	Status         string    `json:"status"`
	TaskDefinition string    `json:"taskDefinition"`
	RunningCount   int       `json:"runningCount"`
	FailedTasks    int       `json:"failedTasks"`
	State          string    `json:"rolloutState"`
	Reason         string    `json:"rolloutStateReason"`
	CreatedAt      timestamp `json:"createdAt"`
	UpdatedAt      timestamp `json:"updatedAt"`
}

// A deployment has no state behind a Classic Load Balancer.
const completed, failed = "COMPLETED", "FAILED"

// An event is a line of the service's log, which is newest first.
type event struct {
	Message   string    `json:"message"`
	CreatedAt timestamp `json:"createdAt"`
}

type tag struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// A guard is something that can fail a deployment.
type guard struct {
	Enable   bool `json:"enable"`
	Rollback bool `json:"rollback"`
}

// A timestamp is in seconds since 1970, to the millisecond.
type timestamp float64

func (t timestamp) time() time.Time { return time.UnixMilli(int64(t*1000 + 0.5)).UTC() }

// services leaves out those that are missing, or are being deleted.
func (c cluster) services(ctx context.Context, namesOrARNs ...string) ([]service, error) {
	var reply struct {
		Services []service `json:"services"`
	}
	err := c.call(ctx, describeServices, request{Cluster: c.arn, Services: namesOrARNs, Include: withTags}, &reply)
	return slices.DeleteFunc(reply.Services, func(s service) bool { return s.Status == "INACTIVE" || s.Status == "DRAINING" }), err
}

func (c cluster) service(ctx context.Context, ref string) (service, error) {
	services, err := c.services(ctx, path.Base(ref))
	if err != nil {
		return service{}, err
	} else if len(services) == 0 {
		return service{}, &remote.Error{Class: remote.Denied, Code: remote.CodeNotFound, Detail: "the cluster " + clusterName(ref) + " has no active service " + path.Base(ref)}
	}
	return services[0], nil
}

func (s service) tags() map[string]string {
	tags := map[string]string{}
	for _, t := range s.Tags {
		tags[t.Key] = t.Value
	}
	return tags
}

func (s service) primary() deployment {
	if i := slices.IndexFunc(s.Deployments, func(d deployment) bool { return d.Status == "PRIMARY" }); i >= 0 {
		return s.Deployments[i]
	}
	return deployment{}
}

func (s service) version() string { return s.TaskDefinition + " " + s.primary().ID }

// otherController returns why UpdateService cannot deploy the service, or "".
func (s service) otherController() string {
	if kind := s.Controller.Type; kind != "" && kind != "ECS" {
		return "its deployment controller is " + kind + ", so its task definition cannot be changed through ECS; make the change with CodeDeploy or that controller"
	}
	return ""
}

func (s service) goesBack() bool {
	return s.Configuration.Breaker == guard{true, true} || s.Configuration.Alarms == guard{true, true}
}

// modified is the latest time that the service shows, since going back can make an old deployment the primary one again.
// The number of the newest revision breaks a tie.
func (s service) modified() time.Time {
	latest, revision := s.primary().UpdatedAt, revisionOf(s.TaskDefinition)
	for _, d := range s.Deployments {
		latest, revision = max(latest, d.CreatedAt), max(revision, revisionOf(d.TaskDefinition))
	}
	for _, e := range s.Events {
		latest = max(latest, e.CreatedAt)
	}
	return latest.time().Add(time.Duration(revision))
}

func revisionOf(arn string) int {
	revision, _ := strconv.Atoi(arn[strings.LastIndex(arn, ":")+1:]) // it is 0 where there is no definition
	return revision
}

// followed reports whether the primary deployment looks like ECS's answer to one that failed: it came at once, and has no newer revision.
func (s service) followed(d deployment) bool {
	primary := s.primary()
	return s.goesBack() && revisionOf(primary.TaskDefinition) <= revisionOf(d.TaskDefinition) && primary.CreatedAt.time().Sub(d.UpdatedAt.time()) < retreatWithin
}

// retreat returns ECS's word that the primary deployment is one that it has gone back to, or nil.
// With it comes the task definition that failed, if that is still listed.
func (s service) retreat() (_ *remote.Retreat, from string) {
	primary, found := s.primary(), &remote.Retreat{}
	note := func(at time.Time, why string) {
		if at.After(found.At) {
			found.At = at
		}
		if found.Why == "" {
			found.Why = why
		}
	}
	goingBack := func(text string) bool { return strings.Contains(strings.ToLower(text), "rolling back") }
	for _, d := range s.Deployments {
		if d.State == failed && d.Status != "PRIMARY" && from == "" && (d.CreatedAt > primary.CreatedAt || goingBack(primary.Reason) || s.followed(d)) {
			note(d.CreatedAt.time().Add(time.Duration(revisionOf(d.TaskDefinition))), d.Reason)
			from = d.TaskDefinition
		}
	}
	if goingBack(primary.Reason) {
		note(primary.CreatedAt.time(), primary.Reason)
	}
	if i := slices.IndexFunc(s.Events, func(e event) bool { return goingBack(e.Message) }); i >= 0 && s.Events[i].CreatedAt >= primary.CreatedAt {
		note(s.Events[i].CreatedAt.time(), s.Events[i].Message)
	}
	if found.At.IsZero() {
		return nil, ""
	}
	return found, from
}
