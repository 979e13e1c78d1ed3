---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: managedresourceclasses.davit.dev
spec:
  group: davit.dev
  names:
    categories:
    - davit
    kind: ManagedResourceClass
    listKind: ManagedResourceClassList
    plural: managedresourceclasses
    singular: managedresourceclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.reclaimPolicy
      name: Policy
      type: string
    - jsonPath: .metadata.annotations.davit\.dev/is-default-class
      name: Default
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ManagedResourceClass says how to make a ManagedResource for a
          claim.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              ManagedResourceClassSpec is copied into each new resource. A later change
              does not reach those that exist.
            properties:
              postgres:
                description: Postgres makes a PostgreSQL database with a role of its
                  own.
                properties:
                  credentialsRef:
                    description: |-
                      CredentialsRef names a Secret with the keys username and password, of a
                      role with CREATEDB and CREATEROLE, and optionally caCert.
                    properties:
                      name:
                        minLength: 1
                        type: string
                      namespace:
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                  endpoint:
                    description: Endpoint is HOST:PORT.
                    maxLength: 300
                    pattern: ^[^/@?#,\s]+:[0-9]+$
                    type: string
                  maintenanceDatabase:
                    description: |-
                      MaintenanceDatabase is where the admin connects in order to create and drop
                      others. The default is postgres, or on a server without one, defaultdb.
                    maxLength: 63
                    type: string
                  sslMode:
                    description: |-
                      SSLMode is as in libpq. The default is verify-full, against the
                      caCert of the credentials, or without one against the system's authorities.
                    enum:
                    - disable
                    - prefer
                    - require
                    - verify-full
                    type: string
                required:
                - credentialsRef
                - endpoint
                type: object
              reclaimPolicy:
                description: ReclaimPolicy is that of the new resources. The default
                  is Delete.
                enum:
                - Retain
                - Delete
                type: string
              s3:
                description: S3 makes a bucket.
                properties:
                  credentialsRef:
                    description: |-
                      CredentialsRef names a Secret with the keys accessKey and secretKey, and
                      optionally caCert.
                    properties:
                      name:
                        minLength: 1
                        type: string
                      namespace:
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                  credentialsSeconds:
                    description: |-
                      CredentialsSeconds is how long a claim's credentials last. They are
                      renewed halfway. The default is 3600.
                    format: int32
                    maximum: 43200
                    minimum: 900
                    type: integer
                  endpoint:
                    description: Endpoint is https://HOST[:PORT] or http://HOST[:PORT].
                      A bare host means https.
                    maxLength: 300
                    pattern: ^(https?://)?[^/@?#\s]+/?$
                    type: string
                  region:
                    description: Region is that of new buckets. One that the endpoint
                      names counts instead. The default is us-east-1.
                    type: string
                  roleARN:
                    description: RoleARN is the role that claims' credentials come
                      from, where the store needs one.
                    type: string
                  stsEndpoint:
                    description: |-
                      STSEndpoint issues claims' credentials. The default is the region's for
                      AWS, and Endpoint for other stores.
                    maxLength: 300
                    pattern: ^https?://[^/@?#\s]+/?$
                    type: string
                  versioning:
                    description: Versioning keeps the bucket's versioning on or off.
                      Left out, it is not touched.
                    type: boolean
                required:
                - credentialsRef
                - endpoint
                type: object
            type: object
            x-kubernetes-validations:
            - message: set either s3 or postgres
              rule: has(self.s3) != has(self.postgres)
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
