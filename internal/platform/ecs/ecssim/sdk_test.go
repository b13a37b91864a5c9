package ecssim

import (
	"context"
	"errors"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/aws/smithy-go"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestTheSDKsTypedClientFollowsADeploymentThatTheBreakerUndoes(t *testing.T) {
	sim := New(Options{Fate: func(env map[string]string) Fate { return map[string]Fate{"1": Exits}[env["BAD"]] }})
	server := httptest.NewServer(sim)
	defer server.Close()
	ctx, client, cluster := t.Context(), ecs.NewFromConfig(*Config(server.URL), func(o *ecs.Options) { o.Retryer = aws.NopRetryer{} }), new(Cluster)
	for i := range 12 {
		must(sim.Add(Service{Name: "s" + strconv.Itoa(i), Breaker: true, Tags: map[string]string{"env": "dev"}, Definition: `{"family":"web","containerDefinitions":[{"name":"app"}]}`}))
	}
	first := must(client.ListServices(ctx, &ecs.ListServicesInput{Cluster: cluster}))
	if rest := must(client.ListServices(ctx, &ecs.ListServicesInput{Cluster: cluster, NextToken: first.NextToken})); len(first.ServiceArns) != 10 || len(rest.ServiceArns) != 2 {
		t.Errorf("the pages are %v and %v", first.ServiceArns, rest.ServiceArns)
	}
	bad := &ecs.RegisterTaskDefinitionInput{Family: new("web"), Tags: []types.Tag{{Key: new("team"), Value: new("shop")}},
		ContainerDefinitions: []types.ContainerDefinition{{Name: new("app"), Environment: []types.KeyValuePair{{Name: new("BAD"), Value: new("1")}}}}}
	arn := must(client.RegisterTaskDefinition(ctx, bad)).TaskDefinition.TaskDefinitionArn
	if d := must(client.DescribeTaskDefinition(ctx, &ecs.DescribeTaskDefinitionInput{TaskDefinition: new("web"), Include: []types.TaskDefinitionField{"TAGS"}})); d.TaskDefinition.Revision != 13 ||
		*d.Tags[0].Value != "shop" || time.Since(*d.TaskDefinition.RegisteredAt) > time.Minute {
		t.Errorf("the latest is %+v", d)
	}
	s := *must(client.UpdateService(ctx, &ecs.UpdateServiceInput{Cluster: cluster, Service: new("s0"), TaskDefinition: arn})).Service
	if len(s.Deployments) != 2 || *s.Deployments[0].Status != "PRIMARY" || s.Deployments[0].RolloutState != types.DeploymentRolloutStateInProgress {
		t.Errorf("after the update it is %+v", s)
	}
	describe := &ecs.DescribeServicesInput{Cluster: cluster, Services: []string{"s0"}, Include: []types.ServiceField{"TAGS"}}
	s = must(ecs.NewServicesStableWaiter(client, func(o *ecs.ServicesStableWaiterOptions) {
		o.MinDelay, o.MaxDelay = 100*time.Millisecond, 100*time.Millisecond
		o.Retryable = untilOneDeployment
	}).WaitForOutput(ctx, describe, time.Minute)).Services[0]
	if *s.TaskDefinition == *arn || *s.Tags[0].Key != "env" || !s.DeploymentConfiguration.DeploymentCircuitBreaker.Rollback || len(s.Events) != 3 {
		t.Errorf("once steady it is %+v", s)
	}
	stopped := must(client.ListTasks(ctx, &ecs.ListTasksInput{Cluster: cluster, ServiceName: new("s0"), DesiredStatus: types.DesiredStatusStopped})).TaskArns
	if task := must(client.DescribeTasks(ctx, &ecs.DescribeTasksInput{Cluster: cluster, Tasks: stopped})).Tasks[0]; task.StopCode != types.TaskStopCodeEssentialContainerExited || *task.Containers[0].ExitCode != 1 {
		t.Errorf("the first to stop is %+v", task)
	}

	_, err := client.UpdateService(ctx, &ecs.UpdateServiceInput{Cluster: cluster, Service: new("absent")})
	if _, typed := errors.AsType[*types.ServiceNotFoundException](err); !typed {
		t.Errorf("an absent one gave %v", err)
	}
	for err = nil; err == nil; {
		_, err = client.RegisterTaskDefinition(ctx, bad)
	}
	if refused, ok := errors.AsType[smithy.APIError](err); !ok || refused.ErrorCode() != "ThrottlingException" {
		t.Errorf("too many gave %v", err)
	}
}

func untilOneDeployment(_ context.Context, _ *ecs.DescribeServicesInput, out *ecs.DescribeServicesOutput, err error) (bool, error) {
	return err == nil && len(out.Services[0].Deployments) > 1, err
}
