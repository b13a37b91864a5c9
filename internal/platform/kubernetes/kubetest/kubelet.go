package kubetest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
)

// restartAfter is when a pod whose liveness probe fails is restarted, having been ready until then.
const restartAfter = 4 * time.Second

// runPods stands in for the kubelet. What a pod's spec mentions decides its fate:
//
//	"crash"         it crashes in a loop
//	"absent-secret" its configuration cannot be made
//	"never-ready"   it runs and is never ready
//	"never-live"    it is ready, and is then restarted
func (c *Cluster) runPods(t *testing.T) {
	config, err := clientcmd.BuildConfigFromFlags("", c.Admin)
	if err != nil {
		t.Fatal(err)
	}
	config.QPS = -1
	pods := dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersionResource{Version: "v1", Resource: "pods"})
	// A pod that has been deleted meanwhile, or a test that has ended, is no error.
	report := func(ctx context.Context, pod *unstructured.Unstructured, ready, container string) {
		containers, _, _ := unstructured.NestedSlice(pod.Object, "spec", "containers")
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"phase":"Running",
			"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}],"containerStatuses":[{"name":%q,%s}]}}`,
			pod.GetUID(), ready, time.Now().Add(-time.Minute).Format(time.RFC3339), containers[0].(map[string]any)["name"], container)
		_, _ = pods.Namespace(pod.GetNamespace()).Patch(ctx, pod.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	ctx := t.Context()
	watch, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		for event := range watch.ResultChan() {
			pod, ok := event.Object.(*unstructured.Unstructured)
			if !ok || event.Type != "ADDED" {
				continue
			}
			data, _ := json.Marshal(pod.Object["spec"])
			switch spec := string(data); {
			case strings.Contains(spec, `"crash"`):
				report(ctx, pod, "False", `"restartCount":2,"state":{"waiting":{"reason":"CrashLoopBackOff"}},"lastState":{"terminated":{"reason":"Error","exitCode":1}}`)
			case strings.Contains(spec, "absent-secret"):
				report(ctx, pod, "False", `"state":{"waiting":{"reason":"CreateContainerConfigError","message":"secret absent-secret not found"}}`)
			case strings.Contains(spec, "never-ready"):
				report(ctx, pod, "False", `"state":{"running":{}}`)
			case strings.Contains(spec, "never-live"):
				time.AfterFunc(restartAfter, func() {
					report(ctx, pod, "True", `"restartCount":1,"lastState":{"terminated":{"reason":"Error","exitCode":137}}`)
				})
				fallthrough
			default:
				report(ctx, pod, "True", `"ready":true,"state":{"running":{}}`)
			}
		}
	}()
}
