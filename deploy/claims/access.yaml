# Made by 'make generate' from internal/workflow/install/chart. Do not edit.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-claims
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: operator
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
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: davit-claims
subjects:
  - kind: ServiceAccount
    name: davit-operator
    namespace: "davit-system"
