{{- define "davit.labels" -}}
app.kubernetes.io/name: davit
app.kubernetes.io/component: operator
{{- end }}
