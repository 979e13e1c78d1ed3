package cluster

import (
	"context"
	"encoding/json"
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/model/object"
)

// Kind reads and writes one well-known kind as its Go type, with no discovery:
//
//	pod, err := cluster.Pods.Get(ctx, c, "shop", "web-0")
type Kind[T any] struct{ object.Resource }

// Namespaced declares a namespaced Kind.
func Namespaced[T any](group, version, kind, plural string) Kind[T] {
	return Kind[T]{object.Resource{Group: group, Version: version, Kind: kind, Plural: plural, Namespaced: true}}
}

// ClusterScoped declares a cluster-scoped Kind.
func ClusterScoped[T any](group, version, kind, plural string) Kind[T] {
	return Kind[T]{object.Resource{Group: group, Version: version, Kind: kind, Plural: plural}}
}

// Kinds that every cluster serves.
var (
	Claims         = Namespaced[corev1.PersistentVolumeClaim]("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims")
	ConfigMaps     = Namespaced[corev1.ConfigMap]("", "v1", "ConfigMap", "configmaps")
	Events         = Namespaced[corev1.Event]("", "v1", "Event", "events")
	Leases         = Namespaced[coordinationv1.Lease](coordinationv1.GroupName, "v1", "Lease", "leases")
	LimitRanges    = Namespaced[corev1.LimitRange]("", "v1", "LimitRange", "limitranges")
	Pods           = Namespaced[corev1.Pod]("", "v1", "Pod", "pods")
	ResourceQuotas = Namespaced[corev1.ResourceQuota]("", "v1", "ResourceQuota", "resourcequotas")
	Secrets        = Namespaced[corev1.Secret]("", "v1", "Secret", "secrets")
	Services       = Namespaced[corev1.Service]("", "v1", "Service", "services")

	Namespaces     = ClusterScoped[corev1.Namespace]("", "v1", "Namespace", "namespaces")
	Nodes          = ClusterScoped[corev1.Node]("", "v1", "Node", "nodes")
	StorageClasses = ClusterScoped[storagev1.StorageClass](storagev1.GroupName, "v1", "StorageClass", "storageclasses")
	Volumes        = ClusterScoped[corev1.PersistentVolume]("", "v1", "PersistentVolume", "persistentvolumes")

	CustomResourceDefinitions = object.Resource{
		Group: object.CustomResourceDefinition.Group, Version: "v1",
		Kind: object.CustomResourceDefinition.Kind, Plural: "customresourcedefinitions",
	}
)

func decoded[T any](o *object.Object, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	value := new(T)
	return value, o.Decode(value)
}

// Get reads one object.
func (k Kind[T]) Get(ctx context.Context, c *Client, namespace, name string) (*T, error) {
	return decoded[T](c.Get(ctx, k.Resource, namespace, name))
}

// List reads all objects that options match.
func (k Kind[T]) List(ctx context.Context, c *Client, options ListOptions) ([]*T, error) {
	var all []*T
	err := c.List(ctx, k.Resource, options, func(o *object.Object) error {
		value, err := decoded[T](o, nil)
		all = append(all, value)
		return err
	})
	return all, err
}

// Create makes an object, whose TypeMeta may be empty.
func (k Kind[T]) Create(ctx context.Context, c *Client, namespace string, value *T, options WriteOptions) (*T, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return decoded[T](c.Create(ctx, k.Resource, namespace, body, options))
}

// Update stores an object that was read and changed.
func (k Kind[T]) Update(ctx context.Context, c *Client, namespace, name string, value *T) (*T, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return decoded[T](c.Update(ctx, k.Resource, namespace, name, body, WriteOptions{}))
}

// Merge sends patch, marshalled, as a JSON merge patch.
func (k Kind[T]) Merge(ctx context.Context, c *Client, namespace, name string, patch any) (*T, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return decoded[T](c.Patch(ctx, k.Resource, namespace, name, types.MergePatchType, body, WriteOptions{}))
}

// Delete is Client.Delete for this kind.
func (k Kind[T]) Delete(ctx context.Context, c *Client, namespace, name string, options DeleteOptions) error {
	return c.Delete(ctx, k.Resource, namespace, name, options)
}

// Allowed asks whether the client's user may do something.
func (c *Client) Allowed(ctx context.Context, action authorizationv1.ResourceAttributes) (bool, error) {
	review := authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &action},
	}
	body, err := json.Marshal(review)
	if err != nil {
		return false, err
	}
	answer, err := c.do(ctx, request{method: http.MethodPost, path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", body: body})
	if err != nil {
		return false, err
	}
	err = json.Unmarshal(answer, &review)
	return review.Status.Allowed, err
}
