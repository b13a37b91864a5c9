# What Amend needs in a cluster. It reads no Secret and no ConfigMap.
# To narrow it, use a RoleBinding in each namespace in place of the ClusterRoleBinding,
# and list those namespaces in AMEND_KUBE_NAMESPACES.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: amend
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, patch]
  # The health gate finds the new pods through these.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # A probe that cannot run, and why one fails, show only in events.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: amend
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: amend}
subjects:
  # For AKS from outside the cluster, use {kind: User, name: OBJECT_ID_OF_AMENDS_IDENTITY}.
  - {kind: ServiceAccount, name: amend, namespace: amend}
---
# Bind this too only if you set AMEND_DELETE_STUCK_PODS.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: amend-delete-stuck-pods
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
# Bind this too to have a failed container's last lines kept as evidence. Logs can hold secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: amend-logs
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
