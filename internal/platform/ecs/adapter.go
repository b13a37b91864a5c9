// Package ecs is the adapter for Amazon ECS services. It uses the AWS SDK for credentials, signing and endpoints,
// and sends the JSON itself, since the SDK's models would drop each field of a task definition that is newer than they are.
package ecs

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
)

const (
	kindService = "ecs-service"
	// describedAtOnce is the most services that one call gives.
	describedAtOnce = 10
)

// Description describes the platform.
var Description = remote.Description{
	Name: "ecs", KeyPrefix: "arn:", Form: "the ARN of an ECS service", Shape: "arn:*:ecs:*:*:service/*/*",
	Kinds: map[string]string{kindService: "ECS service"}, OptIn: map[string]string{kindService: "arn:**"},
	ListsOnlyNames: true, ProbeHandlers: []string{"exec"}, Guard: remote.ReadAgain, Check: check, Respell: respell,
	Setting: "AMEND_ECS_CLUSTERS", Home: "AWS", SignIn: "give the server AWS credentials: a role of its task or pod, or AWS_ROLE_ARN with AWS_WEB_IDENTITY_TOKEN_FILE",
	Place: clusterName, Parts: func(ref string) map[string]string { return map[string]string{"cluster": clusterName(ref)} },
}

func clusterName(ref string) string { return path.Base(path.Dir(ref)) }

const arnPattern = `^(arn:aws(?:-[a-z]+)*:ecs:([a-z]{2,4}(?:-[a-z]+)+-\d+):\d{12}:)`

var (
	clusterARN = regexp.MustCompile(arnPattern + `cluster/([\w-]{1,255})$`)
	serviceARN = regexp.MustCompile(arnPattern + `service/([\w-]{1,255})/([\w-]{1,255})$`)
)

// A cluster is one that may be touched.
type cluster struct {
	*client
	arn string
	// prefix starts the ARN of each of its services.
	prefix string
}

// An Adapter implements platform.Platform.
type Adapter struct {
	config   aws.Config
	clusters []cluster
}

// New returns an adapter that touches only the services of the clusters with those ARNs. It makes no call.
func New(config aws.Config, clusterARNs []string) (*Adapter, error) {
	a, clients := &Adapter{config: config}, map[string]*client{}
	for _, arn := range clusterARNs {
		match := clusterARN.FindStringSubmatch(strings.TrimSpace(arn))
		if match == nil {
			return nil, fmt.Errorf("%q is not of the form arn:aws:ecs:REGION:ACCOUNT:cluster/NAME", arn)
		} else if clients[match[1]] == nil {
			clients[match[1]] = newClient(config, match[1], match[2])
		}
		if c := (cluster{client: clients[match[1]], arn: match[0], prefix: match[1] + "service/" + match[3] + "/"}); !slices.Contains(a.clusters, c) {
			a.clusters = append(a.clusters, c)
		}
	}
	return a, nil
}

// Describe implements platform.Platform.
func (a *Adapter) Describe() remote.Description { return Description }

// Resolve implements platform.Platform. ECS tells letter cases apart, so the key keeps them.
func (a *Adapter) Resolve(ref string) (remote.Target, error) {
	if !serviceARN.MatchString(ref) {
		return remote.Target{}, &remote.Error{Class: remote.Denied, Code: remote.CodeMalformed, Detail: "a service's ARN is arn:aws:ecs:REGION:ACCOUNT:service/CLUSTER/NAME"}
	} else if a.clusterOf(ref).client == nil {
		return remote.Target{}, &remote.Error{Class: remote.Denied, Code: remote.CodeOutOfScope, Detail: "its cluster is not in AMEND_ECS_CLUSTERS"}
	}
	return targetOf(ref), nil
}

func targetOf(ref string) remote.Target {
	return remote.Target{Ref: ref, Key: ref, Name: strings.ToLower(path.Base(ref)), Platform: Description.Name, Kind: kindService}
}

// clusterOf returns the zero cluster for what is in none.
func (a *Adapter) clusterOf(refOrArea string) cluster {
	if i := slices.IndexFunc(a.clusters, func(c cluster) bool { return strings.HasPrefix(refOrArea, c.prefix) }); i >= 0 {
		return a.clusters[i]
	}
	return cluster{}
}

// Budget implements platform.Limiter.
func (a *Adapter) Budget(ref string) platform.Budget { return a.clusterOf(ref).budget }

// Areas implements platform.Platform.
func (a *Adapter) Areas(context.Context) (areas []platform.Area, _ error) {
	for _, c := range a.clusters {
		areas = append(areas, platform.Area{KeyPrefix: c.prefix, List: c.list})
	}
	return areas, nil
}

func (c cluster) list(ctx context.Context, visit func(platform.Page) error) error {
	for query := (request{Cluster: c.arn, MaxResults: 100}); ; {
		release := memory.Mark(ctx)
		var listed struct {
			ARNs      []string `json:"serviceArns"`
			NextToken string   `json:"nextToken"`
		}
		if err := c.call(ctx, listServices, query, &listed); err != nil {
			return err
		}
		var page platform.Page
		for arns := range slices.Chunk(listed.ARNs, describedAtOnce) {
			services, err := c.services(ctx, arns...)
			if err != nil {
				return err
			}
			for _, s := range services { // an old service's own ARN lacks its cluster
				t := targetOf(c.prefix + path.Base(s.ARN))
				page.Targets, page.Named = append(page.Targets, t), append(page.Named, remote.State{Target: t, Tags: s.tags(), Modified: s.modified()})
			}
		}
		err := visit(page)
		release()
		if query.NextToken = listed.NextToken; err != nil || query.NextToken == "" {
			return err
		}
	}
}
