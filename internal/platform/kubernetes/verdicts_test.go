package kubernetes_test

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/amend/amend/client"
	. "github.com/amend/amend/internal/server/servertest"
)

func (s *scene) bind(role string) {
	s.kubectl("", "create", "rolebinding", role, "--clusterrole="+role, "--serviceaccount=amend:amend")
}

func (s *scene) deleteStuckPods() {
	s.bind("amend-delete-stuck-pods")
	s.Stop()
	s.Settings.DeleteStuckPods = true
	s.Start()
}

func (s *scene) wantEvidence(c Change, part string) {
	s.T.Helper()
	Until(s.T, "the evidence", func() bool {
		c = s.Change(s.Get("/v1/changes/" + c.ID))
		return c.Error.Evidence != nil
	})
	if text := fmt.Sprint(*c.Error.Evidence); !strings.Contains(text, part) {
		s.T.Errorf("the evidence lacks %q: %s", part, text)
	}
}

func testEvidence(s *scene) {
	ref := s.create("shop", manifest{container: ready})
	s.Submit(ref, "A=crash").Ends(client.StateRolledBack, "unhealthy").Warns("evidence_not_read")
	s.bind("amend-logs")
	s.wantEvidence(s.Submit(ref, "B=crash").Ends(client.StateRolledBack, "unhealthy"), "fatal: cannot start with this setting")
	notFound := s.Submit(ref, probe("", "readiness", `{"httpGet":{"path":"/absent"}}`), `"healthGate":{"timeoutSeconds":12}`)
	s.wantEvidence(notFound.Ends(client.StateRolledBack, "health_timeout"), "Readiness probe failed: HTTP probe failed with statuscode: 404")
}

func testProbeThatCannotRun(s *scene) {
	const absent = `{"exec":{"command":["no-such-program"]},"periodSeconds":2}`
	s.Submit(s.create("shop", manifest{}), probe("", "liveness", absent)).Ends(client.StateRolledBack, "unhealthy", "probe errored", "no-such-program")
	// It is not held against an edit to something else.
	s.Apply(s.create("old", manifest{container: "livenessProbe: " + absent}), "A=1", `"healthGate":{"soakSeconds":4}`)
}

func testLeftoverPod(s *scene) {
	ref := s.create("shop", manifest{container: ready})
	// The node has no resource to run short of, so the pod is given the status that an eviction leaves.
	labels, set := s.kubectl("", "get", "replicasets", "--output=jsonpath={.items[0].spec.template.metadata.labels}"), s.kubectl("", "get", "replicasets", "--output=jsonpath=name: {.items[0].metadata.name}, uid: {.items[0].metadata.uid}")
	s.kubectl(`---
{apiVersion: v1, kind: Pod, metadata: {name: evicted}, spec: {schedulerName: none, containers: [{name: app, image: "v1:1"}]}}`, "create", "--filename=-")
	s.kubectl("", "patch", "pod/evicted", "--subresource=status", `--patch={"status":{"phase":"Failed","reason":"Evicted",
		"conditions":[{"type":"Ready","status":"False","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
	s.kubectl("", "patch", "pod/evicted", "--type=merge", "--patch=metadata: {labels: "+labels+", ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, controller: true, "+set+"}]}")
	s.Submit(ref, "A=crash").Ends(client.StateRolledBack, "unhealthy")
	s.want(s.ref("pod/evicted"), ".status.reason", "Evicted")
}

func testRestartingPod(s *scene) {
	s.deleteStuckPods()
	// It takes a while to be ready, and its first run ends once it has been.
	ref := s.create("db", manifest{kind: "StatefulSet", pod: "volumes: [{name: v, emptyDir: {}}]", container: `volumeMounts: [{name: v, mountPath: /v}],
		readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, initialDelaySeconds: 8},
		livenessProbe: {exec: {command: [sh, -c, "! mkdir /v/ended"]}, periodSeconds: 1, initialDelaySeconds: 12, failureThreshold: 1}`})
	Until(s.T, "the restart", func() bool { return s.get(s.ref("pod/db-0"), ".status.containerStatuses[0].restartCount") == "1" })
	s.want(s.ref("pod/db-0"), ".status.containerStatuses[0].ready", "false")
	s.Submit(ref, "A=crash").Ends(client.StateRolledBack, "unhealthy")
}

func testParallelStatefulSet(s *scene) {
	s.deleteStuckPods()
	ref := s.create("db", manifest{kind: "StatefulSet", spec: "replicas: 2, podManagementPolicy: Parallel", container: ready})
	s.Submit(ref, "A=crash").Ends(client.StateRolledBack, "unhealthy")
	s.want(ref, ".status.readyReplicas", "2")
}

func testScaling(s *scene) {
	ref := s.create("shop", manifest{container: "readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, initialDelaySeconds: 3}"})
	c := s.Submit(ref, "A=1", `"healthGate":{"timeoutSeconds":30,"soakSeconds":40}`)
	autoscaler, scalings := time.NewTicker(6*time.Second), 0
	defer autoscaler.Stop()
	c.Until("its end", func(c Change) bool {
		select {
		case <-autoscaler.C:
			scalings++
			s.kubectl("", "scale", "deployment/shop", fmt.Sprint("--replicas=", 1+scalings%2))
		default:
		}
		return c.Done
	}).Ends(client.StateSucceeded, "")
}

func testEviction(s *scene) {
	ref := s.create("shop", manifest{container: "readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, initialDelaySeconds: 3}"})
	c := s.Submit(ref, "A=1", `"healthGate":{"soakSeconds":8}`).WaitsFor("the soak")
	s.kubectl("", "delete", "pods", "--all", "--wait=false")
	c.Ends(client.StateSucceeded, "")
	if got := As[client.TargetHealth](s.Get("/v1/targets/shop/health")); got.State != "healthy" {
		s.T.Errorf("got %+v", got)
	}
}

func testReleasedRights(s *scene) {
	ref := s.create("shop", manifest{})
	s.kubectl("", "create", "role", "released", "--verb=get,list,patch", "--resource=deployments,statefulsets,daemonsets,cronjobs,replicasets,pods")
	s.kubectl("", "create", "rolebinding", "released", "--role=released", "--user=released")
	file, err := clientcmd.LoadFromFile(s.cluster.Admin)
	if err != nil {
		s.T.Fatal(err)
	}
	s.Stop()
	file.AuthInfos["u"].Impersonate, s.Settings.Kubeconfig = "released", s.cluster.Admin+"-"+s.namespace
	if err := clientcmd.WriteToFile(*file, s.Settings.Kubeconfig); err != nil {
		s.T.Fatal(err)
	}
	s.Start()
	s.Apply(ref, probe("", "liveness", `{"exec":{"command":["true"]},"periodSeconds":1}`)).Warns("probe_not_observed")
}
