apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "amend.metadata" . | nindent 2 }}
  annotations:
    azure.workload.identity/client-id: {{ required "clientId is required" .Values.clientId | quote }}
{{- if .Values.cluster.name }}
{{- $role := printf "%s-%s" .Release.Namespace .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, patch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, patch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [list{{ if .Values.cluster.deleteStuckPods }}, delete{{ end }}]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  {{- if .Values.cluster.readLogs }}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  {{- end }}
{{- range .Values.cluster.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ $role }}
  {{- with . }}
  namespace: {{ . | quote }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
