---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: managedresourceclaims.davit.dev
spec:
  group: davit.dev
  names:
    categories:
    - davit
    kind: ManagedResourceClaim
    listKind: ManagedResourceClaimList
    plural: managedresourceclaims
    shortNames:
    - mrc
    singular: managedresourceclaim
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.bindingPhase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .spec.resourceRef.name
      name: Resource
      type: string
    - jsonPath: .status.reclaimPolicy
      name: Policy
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
        description: ManagedResourceClaim asks for a bucket or a database.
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
              ManagedResourceClaimSpec chooses by the first of resourceRef, classRef and
              classSelector that is set, and otherwise takes the default class.
            properties:
              classRef:
                description: ClassRef names the class to make a new resource from.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              classSelector:
                description: ClassSelector finds that class by its labels. Of several,
                  the first by name is taken.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              resourceRef:
                description: ResourceRef names a ManagedResource. Binding sets it.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              writeConnectionSecretToRef:
                description: |-
                  WriteConnectionSecretToRef names the Secret, in the claim's namespace,
                  that gets credentials for this resource alone.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
            type: object
          status:
            description: ManagedResourceClaimStatus shows a claimant what only an
              admin can read of the resource.
            properties:
              bindingPhase:
                description: BindingPhase is Unbound, Bound or, for a resource, Released.
                enum:
                - Unbound
                - Bound
                - Released
                type: string
              className:
                description: ClassName is the class that the resource was made from.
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
              holdsRepository:
                description: HoldsRepository is true if the resource is a bucket that
                  davit keeps backups in.
                type: boolean
              reclaimPolicy:
                description: ReclaimPolicy says what deleting the claim would do to
                  the resource.
                enum:
                - Retain
                - Delete
                type: string
              resourceUID:
                description: ResourceUID tells the claim's resource from a later one
                  of the same name.
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: the resourceRef of a bound claim cannot be changed; create another
            claim
          rule: '!has(oldSelf.status) || !has(oldSelf.status.bindingPhase) || oldSelf.status.bindingPhase
            != ''Bound'' || !has(oldSelf.spec) || !has(oldSelf.spec.resourceRef) ||
            !has(self.spec) || !has(self.spec.resourceRef) || self.spec.resourceRef
            == oldSelf.spec.resourceRef'
    served: true
    storage: true
    subresources:
      status: {}
