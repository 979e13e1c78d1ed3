---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: pod}
spec:
  from: [Pod]
  podSpec: spec
  references:
    - {path: spec, to: ServiceAccount, name: serviceAccountName, defaultName: default, forwardReason: account of}
    - {path: spec, to: PriorityClass.scheduling.k8s.io, name: priorityClassName, forwardReason: priority class of}
    - {path: spec, to: RuntimeClass.node.k8s.io, name: runtimeClassName, forwardReason: runtime class of}
    - {path: "spec.imagePullSecrets[]", to: Secret, name: name, forwardReason: pull secret of}
    - {path: "spec.resourceClaims[]", to: ResourceClaim.resource.k8s.io, name: resourceClaimName}
    - {path: "spec.resourceClaims[]", to: ResourceClaimTemplate.resource.k8s.io, name: resourceClaimTemplateName}

    - {path: "spec.volumes[]", to: PersistentVolumeClaim, name: persistentVolumeClaim.claimName, forwardReason: mounted by}
    - {path: "spec.volumes[].configMap", to: ConfigMap, name: name, optionalIf: optional, forwardReason: mounted by}
    - {path: "spec.volumes[].secret", to: Secret, name: secretName, optionalIf: optional, forwardReason: mounted by}
    - {path: "spec.volumes[].projected.sources[].configMap", to: ConfigMap, name: name, optionalIf: optional, forwardReason: mounted by}
    - {path: "spec.volumes[].projected.sources[].secret", to: Secret, name: name, optionalIf: optional, forwardReason: mounted by}
    - {path: "spec.volumes[].ephemeral.volumeClaimTemplate.spec", to: StorageClass.storage.k8s.io, name: storageClassName}
    - {path: "spec.volumes[].csi.nodePublishSecretRef", to: Secret, name: name}
    - {path: "spec.volumes[].azureFile", to: Secret, name: secretName}
    - {path: "spec.volumes[].cephfs.secretRef", to: Secret, name: name}
    - {path: "spec.volumes[].cinder.secretRef", to: Secret, name: name}
    - {path: "spec.volumes[].flexVolume.secretRef", to: Secret, name: name}
    - {path: "spec.volumes[].iscsi.secretRef", to: Secret, name: name}
    - {path: "spec.volumes[].rbd.secretRef", to: Secret, name: name}

    - {path: "spec.containers[].env[].valueFrom.configMapKeyRef", to: ConfigMap, name: name, optionalIf: optional}
    - {path: "spec.containers[].env[].valueFrom.secretKeyRef", to: Secret, name: name, optionalIf: optional}
    - {path: "spec.containers[].envFrom[].configMapRef", to: ConfigMap, name: name, optionalIf: optional}
    - {path: "spec.containers[].envFrom[].secretRef", to: Secret, name: name, optionalIf: optional}

    - {path: "spec.initContainers[].env[].valueFrom.configMapKeyRef", to: ConfigMap, name: name, optionalIf: optional}
    - {path: "spec.initContainers[].env[].valueFrom.secretKeyRef", to: Secret, name: name, optionalIf: optional}
    - {path: "spec.initContainers[].envFrom[].configMapRef", to: ConfigMap, name: name, optionalIf: optional}
    - {path: "spec.initContainers[].envFrom[].secretRef", to: Secret, name: name, optionalIf: optional}

    - {path: "spec.ephemeralContainers[].env[].valueFrom.configMapKeyRef", to: ConfigMap, name: name, optionalIf: optional}
    - {path: "spec.ephemeralContainers[].env[].valueFrom.secretKeyRef", to: Secret, name: name, optionalIf: optional}
    - {path: "spec.ephemeralContainers[].envFrom[].configMapRef", to: ConfigMap, name: name, optionalIf: optional}
    - {path: "spec.ephemeralContainers[].envFrom[].secretRef", to: Secret, name: name, optionalIf: optional}

    - {path: "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[]",
       to: Namespace, name: "namespaces[]", optional: true, follow: None, order: None}
    - {path: "spec.affinity.podAffinity.preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm",
       to: Namespace, name: "namespaces[]", optional: true, follow: None, order: None}
    - {path: "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[]",
       to: Namespace, name: "namespaces[]", optional: true, follow: None, order: None}
    - {path: "spec.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm",
       to: Namespace, name: "namespaces[]", optional: true, follow: None, order: None}
  namespaceSelectors:
    - spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[].namespaceSelector
    - spec.affinity.podAffinity.preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm.namespaceSelector
    - spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[].namespaceSelector
    - spec.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm.namespaceSelector
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: workload}
spec:
  from:
    - DaemonSet.apps
    - Deployment.apps
    - ReplicaSet.apps
    - StatefulSet.apps
    - Job.batch
    - ReplicationController
    - DeploymentConfig.apps.openshift.io
  podSpec: spec.template.spec
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: cron-job}
spec:
  from: [CronJob.batch]
  podSpec: spec.jobTemplate.spec.template.spec
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: pod-template}
spec:
  from: [PodTemplate]
  podSpec: template.spec
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: stateful-set}
spec:
  from: [StatefulSet.apps]
  references:
    - {path: "spec.volumeClaimTemplates[]", to: PersistentVolumeClaim, name: metadata.name, series: true, forwardReason: claim of}
    - {path: "spec.volumeClaimTemplates[]", to: StorageClass.storage.k8s.io, name: spec.storageClassName}
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: autoscaler}
spec:
  from: [HorizontalPodAutoscaler.autoscaling]
  references:
    - {path: spec.scaleTargetRef, toFields: {kind: kind, apiVersion: apiVersion}, name: name, follow: None}
