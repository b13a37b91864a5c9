//go:build unix

package main

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/platform/ecs/ecssim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/keyring"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// moto is an emulator that others have written. It runs no deployment, so it can only check what is sent and read.
func testMoto(t *testing.T, binary string) {
	Slow(t)
	moto := Spawn(t, must(exec.LookPath("moto_server")), []string{"AWS_EC2_METADATA_DISABLED=true"}, "-H", "127.0.0.1", "-p", "0")
	listening := regexp.MustCompile(`http://127\.0\.0\.1:\d+`)
	Until(t, "moto", func() bool { return listening.MatchString(moto.Output.String()) })
	url, ctx := listening.FindString(moto.Output.String()), t.Context()
	sdk := ecs.NewFromConfig(*ecssim.Config(url))
	cluster := must(sdk.CreateCluster(ctx, &ecs.CreateClusterInput{ClusterName: new("shop")})).Cluster.ClusterArn
	before := must(sdk.RegisterTaskDefinition(ctx, &ecs.RegisterTaskDefinitionInput{Family: new("web"), ExecutionRoleArn: new("arn:aws:iam::123456789012:role/pull"),
		Tags: []types.Tag{{Key: new("team"), Value: new("shop")}}, ContainerDefinitions: []types.ContainerDefinition{{Name: new("app"), Image: new("v1"), Memory: new(int32(64))}}})).TaskDefinition
	must(sdk.CreateService(ctx, &ecs.CreateServiceInput{Cluster: cluster, ServiceName: new("web"), TaskDefinition: before.TaskDefinitionArn, DesiredCount: new(int32(1))}))

	azure := httptest.NewServer(armsim.New(armsim.Options{}))
	defer azure.Close()
	server := Spawn(t, binary, Environment(t, azure.URL, "DATABASE_URL="+pgtest.Database(t), "AMEND_ADMIN_TOKEN="+Token, "AMEND_ENCRYPTION_KEY="+keyring.NewKey().Base64(),
		"AMEND_ECS_CLUSTERS="+*cluster, "AWS_ENDPOINT_URL="+url, "AWS_ACCESS_KEY_ID=x", "AWS_SECRET_ACCESS_KEY=x", "AWS_EC2_METADATA_DISABLED=true"))
	api := API{T: t, URL: server.URL(t), Token: Token}
	Until(t, "discovery", func() bool { return len(As[client.TargetList](api.Get("/v1/targets")).Items) == 1 })
	api.Apply("web", "A=1", `{"op":"env.set","name":"DB","secretRef":"/shop/db"}`, `{"op":"probe.set","probe":"liveness","spec":{"exec":{"command":["true"]}}}`, `"healthGate":{"enabled":false}`)
	if reply := api.Get("/v1/targets/web/health"); reply.Status != http.StatusOK {
		t.Errorf("its health is %s", reply.Body)
	}

	runs := must(sdk.DescribeServices(ctx, &ecs.DescribeServicesInput{Cluster: cluster, Services: []string{"web"}})).Services[0].TaskDefinition
	after := must(sdk.DescribeTaskDefinition(ctx, &ecs.DescribeTaskDefinitionInput{TaskDefinition: runs, Include: []types.TaskDefinitionField{"TAGS"}}))
	want := before.ContainerDefinitions[0]
	want.Environment, want.Secrets = []types.KeyValuePair{{Name: new("A"), Value: new("1")}}, []types.Secret{{Name: new("DB"), ValueFrom: new("/shop/db")}}
	want.HealthCheck = &types.HealthCheck{Command: []string{"CMD", "true"}, Interval: new(int32(30)), Timeout: new(int32(5)), Retries: new(int32(3))}
	if diff := cmp.Diff(want, after.TaskDefinition.ContainerDefinitions[0], cmpopts.IgnoreUnexported(want, *want.HealthCheck, want.Secrets[0], want.Environment[0])); diff != "" || len(after.Tags) != 1 {
		t.Errorf("with the tags %v, (-want +got):\n%s", after.Tags, diff)
	}
}
