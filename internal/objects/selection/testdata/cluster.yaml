# Two applications, shop and blog, and cluster-scoped objects for each and for neither.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: sales}, annotations: {contact: sales@example.com}}}
- {apiVersion: v1, kind: Namespace, metadata: {name: blog}}
- {apiVersion: v1, kind: Namespace, metadata: {name: sys-logs}}
- {apiVersion: v1, kind: Namespace, metadata: {name: scratch, labels: {velero.io/exclude-from-backup: "true"}}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: scratch}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: sys-logs}}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader, namespace: sys-logs}}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader, namespace: kube-system}}

- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.com/none}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: slow}, provisioner: example.com/none}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 10}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: edge}, spec: {controller: example.com/edge}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: shop-reader}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: unrelated}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: shop-reader}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shop-reader}
  subjects: [{kind: ServiceAccount, name: web, namespace: shop}, {kind: ServiceAccount, name: guest, namespace: sys-logs}]
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: shop-check}
  webhooks:
  - {name: check.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: web, namespace: shop}}}
- {apiVersion: example.com/v1, kind: Widget, metadata: {name: of-shop}, spec: {account: {name: web, namespace: shop}}}
- {apiVersion: example.com/v1, kind: Widget, metadata: {name: of-blog}, spec: {account: {name: web, namespace: blog}}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pv-shop}
  spec: {storageClassName: fast, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /shop}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pv-blog}
  spec: {storageClassName: slow, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /blog}}

- {apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: shop}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: blog}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: guest, namespace: sys-logs}}
- {apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}}
- {apiVersion: v1, kind: Secret, metadata: {name: tls, namespace: shop}, type: example.com/certificate}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: private, namespace: shop, labels: {davit.dev/exclude-from-backup: "true"}}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: mover, namespace: shop, labels: {davit.dev/transient: "true"}}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: leaving, namespace: shop, finalizers: [example.com/hold]}}
- {apiVersion: v1, kind: Event, metadata: {name: news, namespace: shop}, involvedObject: {kind: Secret, name: db, namespace: shop}}
- {apiVersion: example.com/v1, kind: Gadget, metadata: {name: g, namespace: shop}}
- {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {clusterIP: None}}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: web, namespace: shop, labels: {app: edge}}
  spec: {ingressClassName: edge, tls: [{secretName: tls}], defaultBackend: {service: {name: web, port: {number: 80}}}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-0, namespace: shop}
  spec: {storageClassName: fast, volumeName: pv-shop, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-0, namespace: blog}
  spec: {storageClassName: slow, volumeName: pv-blog, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop, labels: {app: web}}
  spec:
    replicas: 0
    selector: {matchLabels: {pod: web}}
    template:
      metadata: {labels: {pod: web}}
      spec:
        serviceAccountName: web
        priorityClassName: urgent
        containers: [{name: web, image: web}]
        volumes:
        - {name: a, secret: {secretName: db}}
        - {name: b, secret: {secretName: absent}}
        - {name: c, secret: {secretName: maybe, optional: true}}
        - {name: d, configMap: {name: private}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: shop, labels: {app: db}}
  spec:
    replicas: 0
    selector: {matchLabels: {pod: db}}
    template:
      metadata: {labels: {pod: db}}
      spec: {containers: [{name: db, image: db}]}
    volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}

- apiVersion: davit.dev/v1alpha1
  kind: Relation
  metadata: {name: widget-account}
  spec:
    from: [Widget.example.com]
    references: [{path: spec.account, to: ServiceAccount, name: name, namespace: namespace, follow: Backward}]
- apiVersion: davit.dev/v1alpha1
  kind: ResourceSet
  metadata: {name: web}
  spec:
    subResourceSet: certificates
    resourceSelectors: [{apiVersion: apps/v1, kinds: [Deployment], namespaces: [shop]}]
- apiVersion: resources.cattle.io/v1
  kind: ResourceSet
  metadata: {name: certificates}
  subResourceSet: not-yet-written
  resourceSelectors: [{apiVersion: v1, kindsRegexp: ^secrets$, namespaces: [shop], fieldSelectors: {type: example.com/certificate}}]
- apiVersion: resources.cattle.io/v1
  kind: ResourceSet
  metadata: {name: base, annotations: {davit.dev/default: "true"}}
  resourceSelectors: [{apiVersion: rbac.authorization.k8s.io/v1, kinds: [clusterroles], resourceNames: [unrelated], namespaces: [ignored]}]

- {apiVersion: v1, kind: ServiceAccount, metadata: {name: team, namespace: blog}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: team, namespace: blog}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
  subjects: [{kind: ServiceAccount, name: team}]
