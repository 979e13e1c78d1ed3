---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: ingress}
spec:
  from: [Ingress.networking.k8s.io]
  references:
    - {path: spec, to: IngressClass.networking.k8s.io, name: ingressClassName, forwardReason: class of}
    - {path: metadata.annotations, to: IngressClass.networking.k8s.io, name: "['kubernetes.io/ingress.class']",
       optional: true, forwardReason: class of}
    - {path: "spec.tls[]", to: Secret, name: secretName, forwardReason: certificate of}
    - {path: spec.defaultBackend.service, to: Service, name: name, forwardReason: backend of}
    - {path: "spec.rules[].http.paths[].backend.service", to: Service, name: name, forwardReason: backend of}
    - {path: spec.defaultBackend.resource, toFields: {kind: kind, group: apiGroup}, name: name, forwardReason: backend of}
    - {path: "spec.rules[].http.paths[].backend.resource", toFields: {kind: kind, group: apiGroup}, name: name, forwardReason: backend of}
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: ingress-class}
spec:
  from: [IngressClass.networking.k8s.io]
  references:
    - {path: spec.parameters, toFields: {kind: kind, group: apiGroup}, name: name, namespace: namespace, forwardReason: parameters of}
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: network-policy}
spec:
  from: [NetworkPolicy.networking.k8s.io]
  namespaceSelectors:
    - spec.ingress[].from[].namespaceSelector
    - spec.egress[].to[].namespaceSelector
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: external-name}
spec:
  from: [Service]
  references:
    - {path: spec, to: Service, name: externalName, format: "{name}.{namespace}.svc.cluster.local", optional: true, follow: None, order: None}
