{{- define "probe" }}
{{- if .custom }}
{{- tpl (toYaml .custom) .root }}
{{- else }}
{{- /* The chart's own handler comes last, so it wins over one in the values. */}}
{{- toYaml .plain }}
exec:
  command: [/bin/bash, -ec, "curl -f 127.0.0.1:15672/api/health"]
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels:
    helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
    app.kubernetes.io/instance: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: rabbitmq
          image: bitnami/rabbitmq:{{ .Values.tag }}
          ports:
            - {name: amqp, containerPort: 5672}
          env:
            - name: LEVEL
              value: {{ quote .Values.level }}
            {{- with .Values.extra }}
            - name: EXTRA
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.extraEnvVars }}
            {{- tpl (toYaml .) $ | nindent 12 }}
            {{- end }}
          livenessProbe:
            {{- include "probe" (dict "root" $ "plain" .Values.livenessProbe "custom" .Values.customLivenessProbe) | nindent 12 }}
          readinessProbe:
            {{- include "probe" (dict "root" $ "plain" .Values.readinessProbe "custom" .Values.customReadinessProbe) | nindent 12 }}
