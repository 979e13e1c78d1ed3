---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: binding}
spec:
  from: [RoleBinding.rbac.authorization.k8s.io, ClusterRoleBinding.rbac.authorization.k8s.io]
  references:
    - {path: roleRef, toFields: {kind: kind, group: apiGroup}, name: name, forwardReason: granted by}
    - {path: "subjects[]", when: {kind: ServiceAccount}, to: ServiceAccount, name: name, namespace: namespace,
       optional: true, follow: Backward, backwardReason: binds}
    - {path: "subjects[]", when: {kind: User}, to: ServiceAccount, name: name, format: "system:serviceaccount:{namespace}:{name}",
       optional: true, follow: Backward, backwardReason: binds}
    - {path: "subjects[]", when: {kind: Group}, to: Namespace, name: name, format: "system:serviceaccounts:{name}",
       optional: true, follow: Backward, backwardReason: binds the accounts of}
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: service-account}
spec:
  from: [ServiceAccount]
  references:
    - {path: "imagePullSecrets[]", to: Secret, name: name, order: None, forwardReason: pull secret of}
    - {path: "secrets[]", to: Secret, name: name, namespace: namespace, optional: true, follow: None, order: None}
# The token controller deletes a token whose account does not exist.
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: service-account-token}
spec:
  from: [Secret]
  references:
    - {path: metadata.annotations, to: ServiceAccount, name: "['kubernetes.io/service-account.name']", follow: None}
