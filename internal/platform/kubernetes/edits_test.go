package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/platform/kubernetes/kubetest"
	. "github.com/amend/amend/internal/server/servertest"
)

const noSoak = `"healthGate":{"soakSeconds":0}`

func probe(container, name, spec string) string {
	return fmt.Sprintf(`{"op":"probe.set","container":%q,"probe":%q,"spec":%s}`, container, name, spec)
}

func testKinds(s *scene) {
	const containers = `env: [{name: A, value: "1"}, {name: Z, value: z}], envFrom: [{prefix: APP_, secretRef: {name: s}}],
		ports: [{name: http, containerPort: 80}], livenessProbe: {httpGet: {path: /, port: http}, periodSeconds: 30}`
	const inits = "initContainers: [{name: init, image: init:1}, {name: sidecar, image: init:1, command: [sleep, infinity], restartPolicy: Always}], "
	s.kubectl("", "create", "secret", "generic", "s")
	s.kubectl("", "create", "secret", "generic", "db", "--from-literal=pw=x")
	for kind, podSpec := range map[string]string{"Deployment": "", "StatefulSet": "", "DaemonSet": "", "CronJob": ".spec.jobTemplate"} {
		m := manifest{kind: kind, container: containers, pod: inits}
		if podSpec += ".spec.template.spec"; kind == "CronJob" {
			m.pod += "restartPolicy: Never"
		}
		ref := s.create(strings.ToLower(kind), m)
		s.Apply(ref, `{"op":"env.set","name":"A","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}`, "APP_MODE=x",
			`{"op":"env.set","container":"init","name":"I","valueFrom":{"secretKeyRef":{"name":"db","key":"pw"}}}`,
			probe("", "liveness", `{"exec":{"command":["true"]}}`), probe("", "readiness", `{"tcpSocket":{"port":"http"}}`),
			probe("sidecar", "startup", `{"exec":{"command":["true"]},"periodSeconds":1}`), noSoak).Warns("env_from_overlap")
		s.want(ref, podSpec+".containers[0].env",
			`[{"name":"A","valueFrom":{"fieldRef":{"apiVersion":"v1","fieldPath":"metadata.name"}}},{"name":"Z","value":"z"},{"name":"APP_MODE","value":"x"}]`)
		s.want(ref, podSpec+".containers[0].livenessProbe", `{"exec":{"command":["true"]},"failureThreshold":3,"periodSeconds":30,"successThreshold":1,"timeoutSeconds":1}`)
		s.want(ref, podSpec+".initContainers[1].startupProbe.exec.command", `["true"]`)
		s.Apply(strings.ToLower(kind), "A=1")
		s.want(ref, podSpec+".containers[0].env[0]", `{"name":"A","value":"1"}`)
	}
	// The server fills the defaults back in, so this write makes no new generation.
	s.Apply("deployment", `{"op":"probe.set","probe":"readiness","replace":true,"spec":{"tcpSocket":{"port":"http"}}}`)
	s.Submit("deployment", probe("", "liveness", `{"exec":{"command":["rabbitmq-diagnostics -q ping"]},"periodSeconds":2}`)).
		Ends(client.StateRolledBack, "unhealthy").Warns("command_not_split")
	s.Apply("cronjob", probe("sidecar", "startup", `{"grpc":{"port":9}}`))
	s.want(s.ref("cronjob/cronjob"), ".spec.jobTemplate.spec.template.spec.initContainers[1].startupProbe.grpc.port", "9")
}

func testRefusals(s *scene) {
	ref := s.create("shop", manifest{container: "ports: [{name: http, containerPort: 80}]", pod: "initContainers: [{name: init, image: i}]"})
	for op, parts := range map[string][]string{
		probe("", "liveness", `{"exec":{"command":"rabbitmq-diagnostics -q ping"}}`): {`["rabbitmq-diagnostics","-q","ping"]`},
		`{"op":"env.set","name":"A","secretRef":"db"}`:                               {"secretKeyRef"},
		`{"op":"env.set","name":"A","valueFrom":{}}`:                                 {"/operations/0/valueFrom"},
		probe("init", "liveness", `{"tcpSocket":{"port":80}}`):                       {"sidecar"},
		probe("", "liveness", `{"tcpSocket":{"port":"htp"}}`):                        {`it has "http"`},
	} {
		s.Post("/v1/plans", Body(ref, op)).WantProblem(422, parts...)
	}
	for target, code := range map[string]string{"k8s://test/default/deploy/shop": "target_out_of_scope", "k8s://other/default/deploy/shop": "invalid_target",
		s.ref("pod/shop"): "statefulset", s.ref("deploy"): "invalid_target"} {
		s.Post("/v1/changes", Body(target, "A=1")).WantProblem(422, code)
	}
	s.Submit(s.ref("sts/shop"), "A=1").Ends(client.StateFailed, "target_not_found")
}

func testAdmission(s *scene) {
	ref := s.create("shop", manifest{})
	s.kubectl(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-debug}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}]}
  validations:
    - expression: "!has(object.spec.template.spec.containers[0].env)"
      messageExpression: "'not allowed: ' + object.spec.template.spec.containers[0].env[0].value"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-debug}
spec: {policyName: no-debug, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}}}`,
		s.namespace), "create", "--filename=-")
	body := Body(ref, "DB_PASSWORD=quoted-6b1d93fa")
	Until(s.T, "the policy to apply", func() bool { return s.Post("/v1/plans", body).Status != http.StatusOK })
	s.Post("/v1/plans", body).WantProblem(422, "not allowed: [masked]")
	s.Change(s.Post("/v1/changes", body)).Ends(client.StateFailed, "platform_rejected", "not allowed: [masked]")
	s.want(ref, ".metadata.generation", "1")
}

func testConcurrency(s *scene) {
	ref := s.create("shop", manifest{container: "env: [{name: KEPT, value: k}]"})
	var writers sync.WaitGroup
	writers.Go(func() {
		for i := range 10 {
			s.kubectl("", "patch", "deployment/shop", "--type=json",
				fmt.Sprintf(`--patch=[{"op":"add","path":"/spec/template/spec/containers/0/env/-","value":{"name":"K%d","value":"1"}}]`, i))
		}
	})
	for i := range 100 {
		writers.Go(func() { s.Apply(ref, fmt.Sprintf("V%d=1", i)) })
	}
	writers.Wait()
	if names := strings.Fields(s.get(ref, firstContainer+".env[*].name")); len(names) != 111 {
		s.T.Errorf("there are %d variables: %v", len(names), names)
	}
}

func testRollback(s *scene) {
	const env = `[{"name":"A","value":"1"}]`
	for _, kind := range []string{"Deployment", "DaemonSet"} {
		ref := s.create(strings.ToLower(kind), manifest{kind: kind, container: ready + "env: " + env})
		s.Apply(ref, "GOOD=1")
		s.Apply(ref, "GOOD")
		s.Submit(ref, "A=crash").Ends(client.StateRolledBack, "unhealthy", "CrashLoopBackOff", "exit code 1")
		s.Submit(ref, `{"op":"env.set","name":"A","valueFrom":{"secretKeyRef":{"name":"absent-secret","key":"k"}}}`).
			Ends(client.StateRolledBack, "unhealthy", `secret "absent-secret" not found`)
		s.want(ref, firstContainer+".env", env)
	}
	s.Submit(s.create("slow", manifest{spec: "progressDeadlineSeconds: 15", container: ready}), "A=never-ready").Ends(client.StateRolledBack, "unhealthy", "ProgressDeadlineExceeded")
}

func testLiveness(s *scene) {
	ref := s.create("shop", manifest{container: "livenessProbe: {exec: {command: ['true']}, initialDelaySeconds: 12, periodSeconds: 1, timeoutSeconds: 96}"})
	s.Submit(ref, probe("", "liveness", `{"exec":{"command":["false"]}}`)).WaitsFor("of 5m0s").Ends(client.StateRolledBack, "unhealthy", "restarted", "137")
	s.want(ref, firstContainer+".livenessProbe.exec.command", `["true"]`)
}

func testUnobserved(s *scene) {
	for name, m := range map[string]manifest{
		"zero": {spec: "replicas: 0"}, "paused": {spec: "paused: true"},
		"on-delete": {kind: "StatefulSet", spec: "updateStrategy: {type: OnDelete}"},
		"held":      {kind: "StatefulSet", spec: "updateStrategy: {rollingUpdate: {partition: 1}}"},
	} {
		s.Apply(s.create(name, m), "A=crash").Warns("health_not_observed")
	}
	canary := s.create("canary", manifest{kind: "StatefulSet", spec: "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}"})
	s.Apply(canary, "A=1").Warns("partial_rollout")
	s.want(canary, ".status.updatedReplicas", "1")
}

func testStuckPod(s *scene) {
	breaks := func(ref string) Change {
		return s.Submit(ref, probe("", "readiness", `{"exec":{"command":["never-ready"]}}`), `"healthGate":{"timeoutSeconds":15}`)
	}
	three := manifest{kind: "StatefulSet", spec: "replicas: 3"}
	breaks(s.create("left", three)).Ends(client.StateFailed, "rollback_incomplete", "kubectl delete pod left-2 --namespace "+s.namespace).WantApplied(false)

	s.deleteStuckPods()
	ref := s.create("freed", three)
	breaks(ref).Ends(client.StateRolledBack, "health_timeout", "freed-2")
	if pods := s.kubectl("", "get", "pods", "--selector=app=freed", "--output=json"); strings.Contains(pods, "never-ready") {
		s.T.Error("a pod is still on the bad revision")
	}
	s.want(ref, ".status.readyReplicas", "3")
	s.Apply("left", "REPAIR=1")
}

func testAKS(s *scene) {
	s.create("shop", manifest{})
	file, err := clientcmd.LoadFromFile(s.cluster.Kubeconfig)
	if err != nil {
		s.T.Fatal(err)
	}
	if file.Clusters["c"].CertificateAuthorityData, err = os.ReadFile(filepath.Join(filepath.Dir(s.cluster.Kubeconfig), "apiserver.crt")); err != nil {
		s.T.Fatal(err)
	}
	file.AuthInfos["u"].Token = "not the one to use"
	kubeconfig, _ := clientcmd.Write(*file)
	body, _ := json.Marshal(map[string][]map[string][]byte{"kubeconfigs": {{"value": kubeconfig}}})
	s.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/managedClusters/aks/listClusterUserCredential") {
			return &armsim.Fault{Status: http.StatusOK, Body: body}
		}
		return nil
	})
	s.Stop()
	const clusters = Group + "/providers/Microsoft.ContainerService/managedClusters/"
	s.Settings.Kubeconfig, s.Settings.AKSClusters, s.Settings.Workers = "", []string{clusters + "aks", "dead=" + clusters + "gone"}, 1
	s.Credential = armsim.Credential(kubetest.AmendToken)
	s.Start()
	stuck := s.Submit("k8s://dead/"+s.namespace+"/deployment/shop", "A=1").WaitsFor("cluster dead cannot be reached")
	s.Apply("k8s://aks/"+s.namespace+"/deployment/shop", "A=1")
	stuck.Reaches(client.StateQueued)
}

func testRealRabbitMQ(s *scene) {
	ref := s.create("rabbitmq", manifest{kind: "StatefulSet", image: "rabbitmq:3", container: "readinessProbe: {tcpSocket: {port: 5672}, periodSeconds: 2, timeoutSeconds: 20}"})
	const ping = `"exec":{"command":["rabbitmq-diagnostics","-q","ping"]},"periodSeconds":5`
	s.Apply(ref, probe("", "liveness", `{`+ping+`,"initialDelaySeconds":15,"timeoutSeconds":20,"failureThreshold":6}`), probe("", "readiness", `{`+ping+`}`), `"healthGate":{"soakSeconds":20}`)
	pod := s.ref("pod/rabbitmq-0")
	for _, name := range []string{"liveness", "readiness"} {
		s.want(pod, ".spec.containers[0]."+name+"Probe.exec.command", `["rabbitmq-diagnostics","-q","ping"]`)
	}
	s.want(pod, ".status.containerStatuses[0].ready", "true")
	s.want(pod, ".status.containerStatuses[0].restartCount", "0")

	s.deleteStuckPods()
	s.Submit(ref, probe("", "liveness", `{"exec":{"command":["rabbitmq-diagnostic","-q","ping"]}}`)).Ends(client.StateRolledBack, "unhealthy", "probe errored", `"rabbitmq-diagnostic"`)
	s.want(pod, ".spec.containers[0].livenessProbe.exec.command", `["rabbitmq-diagnostics","-q","ping"]`)
}
