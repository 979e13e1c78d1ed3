---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: webhook}
spec:
  from:
    - MutatingWebhookConfiguration.admissionregistration.k8s.io
    - ValidatingWebhookConfiguration.admissionregistration.k8s.io
  references:
    - {path: "webhooks[].clientConfig.service", to: Service, name: name, namespace: namespace, follow: Backward, backwardReason: calls}
  namespaceSelectors:
    - webhooks[].namespaceSelector
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: api-service}
spec:
  from: [APIService.apiregistration.k8s.io]
  references:
    - {path: spec.service, to: Service, name: name, namespace: namespace, follow: Backward, backwardReason: served by}
# A definition cannot wait for its converter, which may need the definition to start.
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: conversion-webhook}
spec:
  from: [CustomResourceDefinition.apiextensions.k8s.io]
  references:
    - {path: spec.conversion.webhook.clientConfig.service, to: Service, name: name, namespace: namespace, follow: None, order: None}
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: admission-policy}
spec:
  from:
    - MutatingAdmissionPolicy.admissionregistration.k8s.io
    - ValidatingAdmissionPolicy.admissionregistration.k8s.io
  namespaceSelectors:
    - spec.matchConstraints.namespaceSelector
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: mutating-admission-policy-binding}
spec:
  from: [MutatingAdmissionPolicyBinding.admissionregistration.k8s.io]
  references:
    - {path: spec, to: MutatingAdmissionPolicy.admissionregistration.k8s.io, name: policyName, forwardReason: enforced by}
    - {path: spec.paramRef, to: Namespace, name: namespace, follow: None}
  namespaceSelectors:
    - spec.matchResources.namespaceSelector
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: validating-admission-policy-binding}
spec:
  from: [ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io]
  references:
    - {path: spec, to: ValidatingAdmissionPolicy.admissionregistration.k8s.io, name: policyName, forwardReason: enforced by}
    - {path: spec.paramRef, to: Namespace, name: namespace, follow: None}
  namespaceSelectors:
    - spec.matchResources.namespaceSelector
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: cert-manager-injection}
spec:
  from:
    - APIService.apiregistration.k8s.io
    - CustomResourceDefinition.apiextensions.k8s.io
    - MutatingWebhookConfiguration.admissionregistration.k8s.io
    - ValidatingWebhookConfiguration.admissionregistration.k8s.io
  references:
    - {path: metadata.annotations, to: Certificate.cert-manager.io, name: "['cert-manager.io/inject-ca-from']",
       format: "{namespace}/{name}", follow: None, order: None}
    - {path: metadata.annotations, to: Secret, name: "['cert-manager.io/inject-ca-from-secret']",
       format: "{namespace}/{name}", follow: None, order: None}
