---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: claim}
spec:
  from: [PersistentVolumeClaim]
  references:
    - {path: spec, to: PersistentVolume, name: volumeName, forwardReason: bound to}
    - {path: spec, to: StorageClass.storage.k8s.io, name: storageClassName, forwardReason: class of}
    - {path: spec, to: VolumeAttributesClass.storage.k8s.io, name: volumeAttributesClassName, forwardReason: class of}
    # A data source matters only until the claim is bound.
    - {path: spec.dataSourceRef, toFields: {kind: kind, group: apiGroup}, name: name, namespace: namespace,
       optional: true, follow: None, order: None}
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: volume}
spec:
  from: [PersistentVolume]
  references:
    - {path: spec.claimRef, to: PersistentVolumeClaim, name: name, namespace: namespace, optional: true, follow: None, order: None}
    # For a volume made by hand, the class is only a word to match claims by.
    - {path: spec, to: StorageClass.storage.k8s.io, name: storageClassName, optional: true, forwardReason: class of}
    - {path: spec.azureFile, to: Secret, name: secretName, namespace: secretNamespace}
    - {path: spec.csi.controllerExpandSecretRef, to: Secret, name: name, namespace: namespace, optional: true}
    - {path: spec.csi.controllerPublishSecretRef, to: Secret, name: name, namespace: namespace, optional: true}
    - {path: spec.csi.nodeExpandSecretRef, to: Secret, name: name, namespace: namespace, optional: true}
    - {path: spec.csi.nodePublishSecretRef, to: Secret, name: name, namespace: namespace, optional: true}
    - {path: spec.csi.nodeStageSecretRef, to: Secret, name: name, namespace: namespace, optional: true}
    - {path: spec.cephfs.secretRef, to: Secret, name: name, namespace: namespace, optional: true}
    - {path: spec.cinder.secretRef, to: Secret, name: name, namespace: namespace, optional: true}
    - {path: spec.flexVolume.secretRef, to: Secret, name: name, namespace: namespace, optional: true}
    - {path: spec.iscsi.secretRef, to: Secret, name: name, namespace: namespace, optional: true}
    - {path: spec.rbd.secretRef, to: Secret, name: name, namespace: namespace, optional: true}
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: volume-snapshot}
spec:
  from: [VolumeSnapshot.snapshot.storage.k8s.io]
  references:
    - {path: spec, to: VolumeSnapshotClass.snapshot.storage.k8s.io, name: volumeSnapshotClassName, forwardReason: class of}
    - {path: status, to: VolumeSnapshotContent.snapshot.storage.k8s.io, name: boundVolumeSnapshotContentName, forwardReason: bound to}
---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: volume-snapshot-content}
spec:
  from: [VolumeSnapshotContent.snapshot.storage.k8s.io]
  references:
    - {path: spec.volumeSnapshotRef, to: VolumeSnapshot.snapshot.storage.k8s.io, name: name, namespace: namespace,
       optional: true, follow: None, order: None}
