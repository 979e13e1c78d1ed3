---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: relations.davit.dev
spec:
  group: davit.dev
  names:
    categories:
    - davit
    kind: Relation
    listKind: RelationList
    plural: relations
    singular: relation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.from
      name: From
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Relation says which fields of a kind point at other objects. Selection
          follows such references, a restore orders by them, namespace mapping rewrites
          them, and prune asks them who still needs an object.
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
              RelationSpec describes the references that some kinds hold.

              A kind is written as Kind.group, or Kind alone in the core group. A path is
              field names joined by dots; "[]" after a field steps into each item of a
              list, and ['a.b'] is a field whose name has dots.
            properties:
              from:
                description: |-
                  From lists the kinds that hold the references, such as
                  "Widget.example.com".
                items:
                  type: string
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              namespaceSelectors:
                description: |-
                  NamespaceSelectors are the paths of label selectors over namespaces.
                  Namespace mapping rewrites their terms on kubernetes.io/metadata.name.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              podSpec:
                description: |-
                  PodSpec is the path of a pod spec, such as "spec.template.spec". All
                  that a Pod refers to in its spec is then found there too.
                type: string
              references:
                description: References are the fields that name other objects.
                items:
                  description: Reference is one field that names another object, its
                    target.
                  properties:
                    backwardReason:
                      description: |-
                        BackwardReason explains a referring object that came along, and is
                        followed by the target's key. The default is "refers to".
                      type: string
                    defaultName:
                      description: |-
                        DefaultName is the target's name where the name field is absent. Such a
                        target need not exist.
                      type: string
                    follow:
                      description: |-
                        Follow says which way selection follows the reference. The default is
                        Forward.
                      enum:
                      - Forward
                      - Backward
                      - Both
                      - None
                      type: string
                    format:
                      description: |-
                        Format describes a name field that holds more than the name, such as
                        "{namespace}/{name}". Values of another shape are not references.
                      type: string
                    forwardReason:
                      description: |-
                        ForwardReason explains a target that came along, and is followed by the
                        referring object's key. The default is "used by".
                      type: string
                    name:
                      description: Name is the path of the target's name, or of a
                        list of names.
                      minLength: 1
                      type: string
                    namespace:
                      description: |-
                        Namespace is the path of the target's namespace. Without it, or where
                        the field is empty, a namespaced target is in the object's own.
                      type: string
                    optional:
                      description: Optional says that the target need not exist.
                      type: boolean
                    optionalIf:
                      description: OptionalIf is the path of a boolean that, when
                        true, says the same.
                      type: string
                    order:
                      description: |-
                        Order says what the reference means for the order of a restore. The
                        default is TargetFirst.
                      enum:
                      - TargetFirst
                      - None
                      type: string
                    path:
                      description: |-
                        Path leads to the part of the object that holds the reference, such as
                        "spec.backends[]". The other paths start from there. By default it is
                        the whole object.
                      type: string
                    series:
                      description: |-
                        Series makes this a reference to all objects named NAME-OBJECT-N, where
                        NAME is the name field, OBJECT the referring object's name and N a
                        number. A StatefulSet names its claims so.
                      type: boolean
                    to:
                      description: To is the target's kind.
                      type: string
                    toFields:
                      description: ToFields takes the target's kind from the object,
                        in place of To.
                      properties:
                        apiVersion:
                          description: APIVersion is the path of a group and version,
                            such as "apps/v1".
                          type: string
                        group:
                          description: Group is the path of the API group.
                          type: string
                        kind:
                          description: Kind is the path of the kind.
                          minLength: 1
                          type: string
                      required:
                      - kind
                      type: object
                    when:
                      additionalProperties:
                        type: string
                      description: |-
                        When limits the reference to parts in which these paths have these
                        values.
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set either to or toFields
                    rule: has(self.to) != has(self.toFields)
                type: array
                x-kubernetes-list-type: atomic
            required:
            - from
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
