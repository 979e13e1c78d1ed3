// Package object is the vocabulary for Kubernetes objects: their identity,
// their raw form, the kinds that a cluster serves, and how two of them differ.
package object

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Key is an object's identity. The API version is no part of it.
type Key struct {
	Group     string
	Kind      string
	Namespace string
	Name      string
}

// NewKey makes the key of an object, whether it came from a cluster, a file or
// a backup. A cluster-scoped object has no namespace, whatever is offered. A
// namespaced one takes the first of namespaces that is set, else "default".
func NewKey(kind schema.GroupKind, namespaced bool, name string, namespaces ...string) Key {
	key := Key{Group: kind.Group, Kind: kind.Kind, Name: name}
	if namespaced {
		key.Namespace = cmp.Or(cmp.Or(namespaces...), "default")
	}
	return key
}

// NamespaceKey is the key of the Namespace with this name.
func NamespaceKey(name string) Key { return NewKey(Namespace, false, name) }

// ClaimKey is the key of a PersistentVolumeClaim.
func ClaimKey(namespace, name string) Key {
	return NewKey(PersistentVolumeClaim, true, name, namespace)
}

// EmptyDir is the kind in the keys of emptyDir volumes, which are no objects.
var EmptyDir = schema.GroupKind{Kind: "EmptyDir"}

// EmptyDirKey names a pod's emptyDir in a backup and in a report. No claim's name has a colon.
func EmptyDirKey(pod Key, volume string) Key {
	return NewKey(EmptyDir, true, pod.Name+":"+volume, pod.Namespace)
}

// ParseKey reads the form that String writes. The name may hold colons.
func ParseKey(text string) (Key, error) {
	parts := strings.SplitN(text, ":", 4)
	if len(parts) != 4 || parts[1] == "" || parts[3] == "" {
		return Key{}, fmt.Errorf("%q is not a key of the form group:Kind:namespace:name", text)
	}
	return NewKey(schema.GroupKind{Group: parts[0], Kind: parts[1]}, parts[2] != "", parts[3], parts[2]), nil
}

// String returns group:Kind:namespace:name.
func (k Key) String() string {
	return k.Group + ":" + k.Kind + ":" + k.Namespace + ":" + k.Name
}

// Short returns the form for sentences, such as "Deployment shop/web". It is
// one line, though some kinds' names may have several.
func (k Key) Short() string {
	name := strings.ReplaceAll(k.Name, "\n", `\n`)
	if k.Namespace == "" {
		return k.Kind + " " + name
	}
	return k.Kind + " " + k.Namespace + "/" + name
}

// GroupKind returns the key's kind.
func (k Key) GroupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Kind} }

// Is reports whether the key is of this kind.
func (k Key) Is(kind schema.GroupKind) bool { return k.Kind == kind.Kind && k.Group == kind.Group }

// Compare orders keys by namespace, kind, group and name.
func (k Key) Compare(other Key) int {
	switch { // cmp.Or would compare all four, and large backups sort many keys.
	case k.Namespace != other.Namespace:
		return strings.Compare(k.Namespace, other.Namespace)
	case k.Kind != other.Kind:
		return strings.Compare(k.Kind, other.Kind)
	case k.Group != other.Group:
		return strings.Compare(k.Group, other.Group)
	}
	return strings.Compare(k.Name, other.Name)
}

// MarshalText makes a key a JSON string, and usable as a JSON map key.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (k *Key) UnmarshalText(text []byte) (err error) {
	*k, err = ParseKey(string(text))
	return err
}
