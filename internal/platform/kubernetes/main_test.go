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

func TestOnAControlPlane(t *testing.T) {
	runScenes(t, kubetest.Start(t), false, map[string]func(*scene){
		"what does not fit Kubernetes is refused":                       testRefusals,
		"a plan meets admission rules":                                  testAdmission,
		"Argo CD, Flux and operators are recognised":                    testOtherOwners,
		"what must not be edited in a ConfigMap or a Secret is refused": testDataRefusals,
		"ConfigMaps and their readers are held to grants and policies":  testDataAccess,
		"each forecast is what Helm then does":                          testForecasts,
	})
}

func TestOnARealNode(t *testing.T) {
	Slow(t)
	runScenes(t, kubetest.StartWithNode(t), true, map[string]func(*scene){
		"the adapter meets the contract":                    testContract,
		"100 callers and kubectl lose nothing":              testConcurrency,
		"a bad change is rolled back with the pod's reason": testRollback,
		"a restart after Ready rolls a liveness probe back": testLiveness,
		"a liveness probe that cannot run is rolled back":   testProbeThatCannotRun,
		"a leftover pod is not judged":                      testLeftoverPod,
		"the loss of a pod is not held against an edit":     testEviction,
		"the first release's rights still work":             testReleasedRights,
		"what does not roll out is said":                    testUnobserved,
		"a ConfigMap's readers restart, one first":          testConfigMap,
		"a Secret's key is rotated and shows nowhere":       testSecret,
		"AKS is reached through ARM, beside a dead cluster": testAKS,
	})
}

func TestOnARealNodeAtLength(t *testing.T) {
	Slow(t)
	runScenes(t, kubetest.StartWithNode(t, kubetest.RabbitMQ(t)), true, map[string]func(*scene){
		"real RabbitMQ takes its diagnostics as both probes":    testRealRabbitMQ,
		"a real Prometheus fails a pod that only answers badly": testPrometheus,
		"a failure has the workload's own words":                testEvidence,
		"a pod that is restarting is not taken for broken":      testRestartingPod,
		"a parallel StatefulSet is rolled back":                 testParallelStatefulSet,
		"scaling is not taken for a deploy":                     testScaling,
		"every kind can be restarted":                           testRestart,
		"every kind and container can be changed":               testKinds,
		"a stuck StatefulSet is never called rolled back":       testStuckPod,
		"a chart's probes change at once and can be kept":       testRabbitMQ,
		"undoing an edit leaves nothing in the way of Helm 4":   testOwnership,
	})
}

// runScenes gives each test a namespace and a server of its own.
func runScenes(t *testing.T, cluster *kubetest.Cluster, hasNode bool, tests map[string]func(*scene)) {
	var namespaces atomic.Int32
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &scene{cluster: cluster, hasNode: hasNode, namespace: fmt.Sprint("n", namespaces.Add(1))}
			cluster.Kubectl(t, "", "create", "namespace", s.namespace)
			s.Rig = Start(t, Options{Settings: func(set *settings.Settings) {
				set.Kubeconfig, set.KubeNamespaces = cluster.Kubeconfig, []string{s.namespace}
			}})
			test(s)
			if hasNode && !t.Failed() { // its pods would slow the other tests
				s.kubectl("", "delete", "deployments,statefulsets,daemonsets", "--all", "--wait=false")
			}
		})
	}
}

type scene struct {
	*Rig
	cluster   *kubetest.Cluster
	namespace string
	hasNode   bool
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
type manifest struct{ kind, metadata, spec, pod, image, container, manager string }

// ready is a probe that the test image passes once it serves.
const ready = "readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}, "

// create makes a workload, waits until any node runs it, and returns its reference.
func (s *scene) create(name string, m manifest) string {
	s.T.Helper()
	kind, group := cmp.Or(m.kind, "Deployment"), "apps"
	template := fmt.Sprintf("template: {metadata: {labels: {app: %s}}, spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: %s, %s}], %s}}",
		name, cmp.Or(m.image, "v1:1"), m.container, m.pod)
	spec := fmt.Sprintf("selector: {matchLabels: {app: %s}}, %s, %s", name, template, m.spec)
	if kind == "CronJob" {
		group, spec = "batch", "schedule: '@daily', jobTemplate: {spec: {"+template+"}}"
	}
	s.kubectl(fmt.Sprintf("---\napiVersion: %s/v1\nkind: %s\nmetadata: {name: %s, %s}\nspec: {%s}", group, kind, name, m.metadata, spec),
		"create", "--filename=-", "--field-manager="+cmp.Or(m.manager, "test"))
	ref := s.ref(strings.ToLower(kind) + "/" + name)
	if s.hasNode && kind != "CronJob" && !strings.Contains(m.spec, "OnDelete") && !strings.Contains(m.spec, "paused") {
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
		return s.create(name, manifest{pod: "initContainers: [{name: init, image: init:1}]",
			container: `env: [{name: D, value: "1"}, {name: A, value: "1"}, {name: D, value: "2"}], livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 30}`})
	}})
}
