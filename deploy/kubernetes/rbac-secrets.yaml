# What Amend needs to edit ConfigMaps and Secrets. Nothing is bound here. Bind either role where you want it:
#
#   kubectl create rolebinding amend-secrets --clusterrole amend-secrets --serviceaccount amend:amend --namespace shop
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: amend-configmaps
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: amend-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, patch]
