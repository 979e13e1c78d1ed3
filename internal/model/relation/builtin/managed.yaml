---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: managed-resource-claim}
spec:
  from: [ManagedResourceClaim.davit.dev]
  references:
    # A claimant can name anyone's resource. The status shows a policy only for its own.
    - {when: {status.reclaimPolicy: Retain}, to: ManagedResource.davit.dev, name: spec.resourceRef.name, forwardReason: bound to}
    - {when: {status.reclaimPolicy: Delete}, to: ManagedResource.davit.dev, name: spec.resourceRef.name, forwardReason: bound to}
    - {path: spec.resourceRef, to: ManagedResource.davit.dev, name: name, optional: true, follow: None}
    - {path: spec.classRef, to: ManagedResourceClass.davit.dev, name: name, optional: true, forwardReason: class of}
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: managed-resource}
spec:
  from: [ManagedResource.davit.dev]
  references:
    - {path: spec.claimRef, to: ManagedResourceClaim.davit.dev, name: name, namespace: namespace, optional: true, follow: None, order: None}
    - {path: spec.classRef, to: ManagedResourceClass.davit.dev, name: name, optional: true, forwardReason: class of}
    - {path: spec.repositoryPasswordRef, to: Secret, name: name, namespace: namespace, follow: None}
# These credentials open every team's resources, so no team's backup gets them unasked.
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: provider-credentials}
spec:
  from: [ManagedResource.davit.dev, ManagedResourceClass.davit.dev]
  references:
    - {path: spec.s3.credentialsRef, to: Secret, name: name, namespace: namespace, follow: None}
    - {path: spec.postgres.credentialsRef, to: Secret, name: name, namespace: namespace, follow: None}
