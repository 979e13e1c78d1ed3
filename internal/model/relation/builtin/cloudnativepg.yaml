---
apiVersion: davit.dev/v1alpha1
kind: Relation
metadata: {name: cloudnative-pg-cluster}
spec:
  from: [Cluster.postgresql.cnpg.io]
  references:
    - {path: status, to: PersistentVolumeClaim, name: "healthyPVC[]", optional: true, order: None, forwardReason: holds the data of}
    - {path: status, to: PersistentVolumeClaim, name: "danglingPVC[]", optional: true, order: None, forwardReason: holds the data of}
    - {path: status, to: PersistentVolumeClaim, name: "resizingPVC[]", optional: true, order: None, forwardReason: holds the data of}
    - {path: status.certificates, to: Secret, name: serverCASecret, optional: true}
    - {path: status.certificates, to: Secret, name: serverTLSSecret, optional: true}
    - {path: status.certificates, to: Secret, name: clientCASecret, optional: true}
    - {path: status.certificates, to: Secret, name: replicationTLSSecret, optional: true}
    - {path: spec.bootstrap.initdb.secret, to: Secret, name: name}
    - {path: spec.bootstrap.recovery.secret, to: Secret, name: name}
    - {path: spec.bootstrap.pg_basebackup.secret, to: Secret, name: name}
    - {path: spec.superuserSecret, to: Secret, name: name, optional: true}
    - {path: "spec.managed.roles[].passwordSecret", to: Secret, name: name, optional: true}
    - {path: "spec.imagePullSecrets[]", to: Secret, name: name, order: None, forwardReason: pull secret of}
    - {path: spec.imageCatalogRef, toFields: {kind: kind, group: apiGroup}, name: name}
    - {path: spec.storage, to: StorageClass.storage.k8s.io, name: storageClass, forwardReason: class of}
    - {path: spec.storage.pvcTemplate, to: StorageClass.storage.k8s.io, name: storageClassName, forwardReason: class of}
    - {path: spec.walStorage, to: StorageClass.storage.k8s.io, name: storageClass, forwardReason: class of}
    - {path: spec.walStorage.pvcTemplate, to: StorageClass.storage.k8s.io, name: storageClassName, forwardReason: class of}
    - {path: "spec.tablespaces[].storage", to: StorageClass.storage.k8s.io, name: storageClass, forwardReason: class of}
    - {path: "spec.tablespaces[].storage.pvcTemplate", to: StorageClass.storage.k8s.io, name: storageClassName, forwardReason: class of}
