tag: "1"
level: info
# When set, the chart starts to set EXTRA too.
extra: ""
extraEnvVars: []
livenessProbe: {initialDelaySeconds: 120, timeoutSeconds: 20, periodSeconds: 30, failureThreshold: 6}
readinessProbe: {timeoutSeconds: 20, periodSeconds: 2}
customLivenessProbe: {}
customReadinessProbe: {}
