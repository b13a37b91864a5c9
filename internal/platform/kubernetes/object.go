package kubernetes

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// object is the part of a workload, of any of the four kinds, that Amend reads.
type object struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		Replicas            *int                  `json:"replicas"`
		Paused              bool                  `json:"paused"`
		Selector            *metav1.LabelSelector `json:"selector"`
		PodManagementPolicy string                `json:"podManagementPolicy"`
		Ordinals            struct {
			Start int `json:"start"`
		} `json:"ordinals"`
		UpdateStrategy struct {
			Type          string `json:"type"`
			RollingUpdate struct {
				Partition int `json:"partition"`
			} `json:"rollingUpdate"`
		} `json:"updateStrategy"`
		Template    podTemplate `json:"template"`
		JobTemplate struct {
			Spec struct {
				Template podTemplate `json:"template"`
			} `json:"spec"`
		} `json:"jobTemplate"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64       `json:"observedGeneration"`
		Replicas           int         `json:"replicas"`
		UpdatedReplicas    int         `json:"updatedReplicas"`
		AvailableReplicas  int         `json:"availableReplicas"`
		UpdateRevision     string      `json:"updateRevision"`
		Conditions         []condition `json:"conditions"`

		DesiredNumberScheduled int `json:"desiredNumberScheduled"`
		CurrentNumberScheduled int `json:"currentNumberScheduled"`
		UpdatedNumberScheduled int `json:"updatedNumberScheduled"`
		NumberAvailable        int `json:"numberAvailable"`
	} `json:"status"`
}

type metadata struct {
	Name              string                  `json:"name"`
	Namespace         string                  `json:"namespace"`
	UID               string                  `json:"uid"`
	ResourceVersion   string                  `json:"resourceVersion"`
	Generation        int64                   `json:"generation"`
	CreationTimestamp time.Time               `json:"creationTimestamp"`
	DeletionTimestamp *time.Time              `json:"deletionTimestamp"`
	Labels            map[string]string       `json:"labels"`
	Annotations       map[string]string       `json:"annotations"`
	OwnerReferences   []metav1.OwnerReference `json:"ownerReferences"`
	ManagedFields     []managerEntry          `json:"managedFields"`
}

// controller returns the object that controls this one, or nil.
func (m metadata) controller() *metav1.OwnerReference {
	for _, ref := range m.OwnerReferences {
		if ref.Controller != nil && *ref.Controller {
			return &ref
		}
	}
	return nil
}

func (m metadata) controlledBy(uid string) bool {
	ref := m.controller()
	return ref != nil && string(ref.UID) == uid
}

type condition struct {
	Type    string    `json:"type"`
	Status  string    `json:"status"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Since   time.Time `json:"lastTransitionTime"`
}

type podTemplate struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Volumes        []volume    `json:"volumes"`
		PullSecrets    []dataRef   `json:"imagePullSecrets"`
		Containers     []container `json:"containers"`
		InitContainers []container `json:"initContainers"`
	} `json:"spec"`
}

type container struct {
	Name          string `json:"name"`
	Image         string `json:"image"`
	RestartPolicy string `json:"restartPolicy"`
	Ports         []struct {
		Name          string `json:"name"`
		ContainerPort int32  `json:"containerPort"`
	} `json:"ports"`
	EnvFrom []struct {
		Prefix    string   `json:"prefix"`
		ConfigMap *dataRef `json:"configMapRef"`
		Secret    *dataRef `json:"secretRef"`
	} `json:"envFrom"`
	// These stay raw, so that what is not edited goes back byte for byte.
	Env            jsontext.Value `json:"env"`
	LivenessProbe  jsontext.Value `json:"livenessProbe"`
	ReadinessProbe jsontext.Value `json:"readinessProbe"`
	StartupProbe   jsontext.Value `json:"startupProbe"`
}

type pod struct {
	Metadata metadata `json:"metadata"`
	Status   struct {
		Phase                 string            `json:"phase"`
		Conditions            []condition       `json:"conditions"`
		ContainerStatuses     []containerStatus `json:"containerStatuses"`
		InitContainerStatuses []containerStatus `json:"initContainerStatuses"`
	} `json:"status"`
}

type containerStatus struct {
	Name         string         `json:"name"`
	Ready        bool           `json:"ready"`
	RestartCount int            `json:"restartCount"`
	State        containerState `json:"state"`
	LastState    containerState `json:"lastState"`
}

type containerState struct {
	Waiting    *stateReason `json:"waiting"`
	Running    *stateReason `json:"running"`
	Terminated *stateReason `json:"terminated"`
}

type stateReason struct {
	Reason     string    `json:"reason"`
	Message    string    `json:"message"`
	ExitCode   int       `json:"exitCode"`
	StartedAt  time.Time `json:"startedAt"`
	FinishedAt time.Time `json:"finishedAt"`
}

type event struct {
	About struct {
		UID       string `json:"uid"`
		FieldPath string `json:"fieldPath"`
	} `json:"involvedObject"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}
