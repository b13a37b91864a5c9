package kubernetes_test

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/amend/amend/internal/platform/kubernetes"
	"github.com/amend/amend/internal/platform/kubernetes/kubetest"
	"github.com/amend/amend/internal/platform/platformtest"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// The tests share one control plane, and each has a namespace and a server of its own.
func TestOnARealCluster(t *testing.T) {
	cluster := kubetest.Start(t)
	var namespaces atomic.Int32
	for name, test := range map[string]func(*scene){
		"the adapter meets the contract":                      testContract,
		"every kind and container can be changed":             testKinds,
		"what does not fit Kubernetes is refused":             testRefusals,
		"a plan meets admission rules":                        testAdmission,
		"100 callers and kubectl lose nothing":                testConcurrency,
		"a bad change is rolled back with the pod's reason":   testRollback,
		"a restart after Ready rolls a liveness probe back":   testLiveness,
		"what does not roll out is said":                      testUnobserved,
		"a stuck StatefulSet is never called rolled back":     testStuckPod,
		"AKS is reached through ARM, beside a dead cluster":   testAKS,
		"Argo CD, Flux and operators are recognised":          testOtherOwners,
		"the RabbitMQ probes change at once and can be kept":  testRabbitMQ,
		"each forecast is what Helm then does":                testForecasts,
		"undoing an edit leaves nothing in the way of Helm 4": testOwnership,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &scene{cluster: cluster, namespace: fmt.Sprint("n", namespaces.Add(1))}
			cluster.Kubectl(t, "", "create", "namespace", s.namespace)
			s.Rig = Start(t, Options{Settings: func(set *settings.Settings) {
				set.Kubeconfig, set.KubeNamespaces = cluster.Kubeconfig, []string{s.namespace}
			}})
			test(s)
		})
	}
}

type scene struct {
	*Rig
	cluster   *kubetest.Cluster
	namespace string
}

func (s *scene) kubectl(stdin string, args ...string) string {
	s.T.Helper()
	return s.cluster.Kubectl(s.T, stdin, append(args, "--namespace="+s.namespace)...)
}

func (s *scene) ref(object string) string { return "k8s://test/" + s.namespace + "/" + object }

// get returns a field of the object that a reference names.
func (s *scene) get(ref, path string) string {
	s.T.Helper()
	return s.kubectl("", "get", strings.TrimPrefix(ref, s.ref("")), "--output=jsonpath={"+path+"}")
}

func (s *scene) want(ref, path, want string) {
	s.T.Helper()
	if got := s.get(ref, path); got != want {
		s.T.Errorf("%s is %s, want %s", path, got, want)
	}
}

const firstContainer = ".spec.template.spec.containers[0]"

// A manifest is a workload in flow-style YAML. Its fields are added to what each part needs.
type manifest struct{ kind, metadata, spec, pod, container, manager string }

// create makes a workload, waits until its controller has rolled it out, and returns its reference.
func (s *scene) create(name string, m manifest) string {
	s.T.Helper()
	kind, group := cmp.Or(m.kind, "Deployment"), "apps"
	template := fmt.Sprintf("template: {metadata: {labels: {app: %s}}, spec: {containers: [{name: app, image: v1, %s}], %s}}", name, m.container, m.pod)
	spec := fmt.Sprintf("selector: {matchLabels: {app: %s}}, %s, %s", name, template, m.spec)
	if kind == "CronJob" {
		group, spec = "batch", "schedule: '@daily', jobTemplate: {spec: {"+template+"}}"
	}
	s.kubectl(fmt.Sprintf("---\napiVersion: %s/v1\nkind: %s\nmetadata: {name: %s, %s}\nspec: {%s}", group, kind, name, m.metadata, spec),
		"create", "--filename=-", "--field-manager="+cmp.Or(m.manager, "test"))
	ref := s.ref(strings.ToLower(kind) + "/" + name)
	if kind != "CronJob" && !strings.Contains(m.spec, "OnDelete") && !strings.Contains(m.spec, "paused") {
		s.kubectl("", "rollout", "status", kind+"/"+name, "--timeout=90s")
	}
	return ref
}

func testContract(s *scene) {
	sources, err := kubernetes.FromKubeconfig(s.cluster.Kubeconfig)
	if err != nil {
		s.T.Fatal(err)
	}
	adapter := kubernetes.New(kubernetes.Options{Name: kubetest.Name, Config: sources[kubetest.Name]})
	platformtest.Run(s.T.(*testing.T), platformtest.Harness{Platform: adapter, Create: func(_ *testing.T, name string) string {
		return s.create(name, manifest{pod: "initContainers: [{name: init, image: i}]",
			container: `env: [{name: D, value: "1"}, {name: A, value: "1"}, {name: D, value: "2"}], livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 30}`})
	}})
}
