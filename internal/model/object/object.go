package object

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"
)

// Object is one Kubernetes object as JSON, with the metadata that every step
// needs. It is never changed once made; Edit returns a new one. Its fields do
// not share memory with Raw, so keeping a Key does not keep the object.
type Object struct {
	Key         Key
	APIVersion  string
	UID         types.UID
	Labels      map[string]string
	Owners      []metav1.OwnerReference
	Terminating bool
	// Raw is the whole object, with unknown fields and large integers intact.
	Raw []byte
}

// Parse reads an object that an API server sent, now or at backup time, where
// only a namespaced object has a namespace. It keeps raw, which must be valid
// JSON. Objects from people's files go through InNamespace as well.
func Parse(raw []byte) (*Object, error) {
	o := &Object{Raw: raw, APIVersion: gjson.GetBytes(raw, "apiVersion").Str}
	kind := gjson.GetBytes(raw, "kind").Str
	if o.APIVersion == "" || kind == "" {
		return nil, errors.New("the object has no apiVersion or no kind")
	}
	groupVersion, err := schema.ParseGroupVersion(o.APIVersion)
	if err != nil {
		return nil, fmt.Errorf("the %s has apiVersion %q, which is not group/version", kind, o.APIVersion)
	}
	name, namespace, err := o.readMetadata(gjson.GetBytes(raw, "metadata"))
	if err != nil {
		return nil, fmt.Errorf("%s %q: %w", kind, name, err)
	}
	if name == "" {
		return nil, fmt.Errorf("the %s has no metadata.name", kind)
	}
	o.Key = NewKey(groupVersion.WithKind(kind).GroupKind(), namespace != "", name, namespace)
	return o, nil
}

func (o *Object) readMetadata(metadata gjson.Result) (name, namespace string, err error) {
	metadata.ForEach(func(field, value gjson.Result) bool {
		switch field.Str {
		case "name":
			name = strings.Clone(value.Str)
		case "namespace":
			namespace = strings.Clone(value.Str)
		case "uid":
			o.UID = types.UID(strings.Clone(value.Str))
		case "labels":
			o.Labels = stringMap(value)
		case "deletionTimestamp":
			o.Terminating = value.Str != ""
		case "ownerReferences":
			err = json.Unmarshal([]byte(value.Raw), &o.Owners)
		}
		return true
	})
	return name, namespace, err
}

func stringMap(fields gjson.Result) map[string]string {
	if !fields.IsObject() {
		return nil
	}
	out := map[string]string{}
	fields.ForEach(func(key, value gjson.Result) bool {
		out[strings.Clone(key.Str)] = strings.Clone(value.String())
		return true
	})
	return out
}

// From makes an Object of a value that marshals to one, such as an
// Unstructured or a typed object with its TypeMeta set.
func From(value any) (*Object, error) {
	raw, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return Parse(raw)
}

// InNamespace gives an object from a file its final namespace, in both its key and
// its JSON. appNamespace may be empty.
func (o *Object) InNamespace(namespaced bool, appNamespace string) (*Object, error) {
	key := NewKey(o.Key.GroupKind(), namespaced, o.Key.Name, appNamespace, o.Key.Namespace)
	if key == o.Key {
		return o, nil
	}
	return o.Edit(func(u *unstructured.Unstructured) error {
		u.SetNamespace(key.Namespace)
		return nil
	})
}

// Version is the API version without its group.
func (o *Object) Version() string { return o.APIVersion[strings.LastIndexByte(o.APIVersion, '/')+1:] }

// Get reads one field by its gjson path, without decoding the object.
func (o *Object) Get(path string) gjson.Result { return gjson.GetBytes(o.Raw, path) }

// Annotation returns one annotation, or "".
func (o *Object) Annotation(name string) string {
	return o.Get("metadata.annotations." + gjson.Escape(name)).Str
}

// Annotations returns a copy of all annotations.
func (o *Object) Annotations() map[string]string { return stringMap(o.Get("metadata.annotations")) }

// ResourceVersion returns metadata.resourceVersion.
func (o *Object) ResourceVersion() string { return o.Get("metadata.resourceVersion").Str }

// Generation returns metadata.generation.
func (o *Object) Generation() int64 { return o.Get("metadata.generation").Int() }

// Controller returns the owner that controls the object, or nil.
func (o *Object) Controller() *metav1.OwnerReference {
	for i, owner := range o.Owners {
		if owner.Controller != nil && *owner.Controller {
			return &o.Owners[i]
		}
	}
	return nil
}

// OwnerKind returns the kind that an owner reference names.
func OwnerKind(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// Decode fills a typed object, such as a *corev1.Pod.
func (o *Object) Decode(into any) error {
	if err := kjson.UnmarshalCaseSensitivePreserveInts(o.Raw, into); err != nil {
		return fmt.Errorf("decode %s: %w", o.Key.Short(), err)
	}
	return nil
}

// Unstructured decodes a copy of the object that the caller may change.
func (o *Object) Unstructured() (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	return u, o.Decode(&u.Object)
}

// Edit returns the object as change leaves it.
func (o *Object) Edit(change func(*unstructured.Unstructured) error) (*Object, error) {
	u, err := o.Unstructured()
	if err != nil {
		return nil, err
	}
	if err := change(u); err != nil {
		return nil, err
	}
	return From(u.Object)
}
