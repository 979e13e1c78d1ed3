{{- /* Only an admin can make a class or a resource, so a team's claim alone grants nothing. */}}
{{- $claims := .Values.claims }}
{{- if and (kindIs "invalid" $claims) (.Capabilities.APIVersions.Has "davit.dev/v1alpha1/ManagedResource") }}
{{- $claims = or (lookup "davit.dev/v1alpha1" "ManagedResourceClass" "" "").items (lookup "davit.dev/v1alpha1" "ManagedResource" "" "").items }}
{{- end }}
{{- if $claims }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-claims
  labels: {{- include "davit.labels" . | nindent 4 }}
rules:
  # For a class's credentials, a claim's connection Secret and a repository's password.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-claims
  labels: {{- include "davit.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: davit-claims
subjects:
  - kind: ServiceAccount
    name: davit-operator
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
