---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: managedresources.davit.dev
spec:
  group: davit.dev
  names:
    categories:
    - davit
    kind: ManagedResource
    listKind: ManagedResourceList
    plural: managedresources
    shortNames:
    - mr
    singular: managedresource
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.bindingPhase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .spec.reclaimPolicy
      name: Policy
      type: string
    - jsonPath: .spec.claimRef.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.claimRef.name
      name: Claim
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'ManagedResource stands for one thing outside the cluster: a
          bucket or a database.'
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
            description: ManagedResourceSpec says where the external resource is,
              and what becomes of it.
            properties:
              adoptionPolicy:
                description: |-
                  AdoptionPolicy says what to do if the external resource exists already.
                  The default is Error. What is adopted goes only to the claim in ClaimRef.
                enum:
                - Error
                - Adopt
                type: string
              claimRef:
                description: |-
                  ClaimRef is the claim that has or had this resource. Without a UID, it
                  reserves the resource for a claim of that name.
                properties:
                  name:
                    minLength: 1
                    type: string
                  namespace:
                    minLength: 1
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - name
                - namespace
                type: object
              classRef:
                description: ClassRef is the class that this resource was made from.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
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
                description: |-
                  ReclaimPolicy says whether deleting the claim deletes this resource, and
                  deleting this resource the external one. Left out, it acts as Retain.
                enum:
                - Retain
                - Delete
                type: string
              repositoryPasswordRef:
                description: |-
                  RepositoryPasswordRef names the Secret whose key "password" opens the
                  repository in this bucket. The first backup sets it.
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
            - message: claimRef cannot be removed; hand a Released resource to a claim
                with 'davit rebind'
              rule: has(self.claimRef) || !has(oldSelf.claimRef) || !has(oldSelf.claimRef.uid)
          status:
            description: ManagedResourceStatus says what became of a ManagedResource.
            properties:
              address:
                description: |-
                  Address is the external resource that was created or adopted. Nothing
                  else is ever changed or deleted for this resource.
                type: string
              adopted:
                description: Adopted is true if the external resource existed before
                  this one.
                type: boolean
              bindingPhase:
                description: BindingPhase is Unbound, Bound or, for a resource, Released.
                enum:
                - Unbound
                - Bound
                - Released
                type: string
              claimUID:
                description: |-
                  ClaimUID is the last claim that was served. Before another is, all
                  credentials are revoked.
                type: string
              conditions:
                description: |-
                  Conditions hold Ready, which is true while the external resource is as
                  its spec says, and the claim's Secret holds credentials for it.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
