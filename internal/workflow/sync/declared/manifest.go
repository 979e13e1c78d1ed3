// Package declared turns an app's documents into manifests with their final keys. It reads no cluster.
package declared

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/compat/gitops"
	"davit.dev/davit/internal/input/compat/pipecd"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// Manifest is one object as an app declares it.
type Manifest struct {
	*object.Object
	appspec.Directives
	At manifest.Position
	// Ignored has the paths of the fields whose drift does not count.
	Ignored []string
	// Hook is nil for a plain object.
	Hook *appspec.Hook
}

// Stored returns the manifest of an object from an app's record. Where names that record in messages.
func Stored(o *object.Object, where string) *Manifest {
	m := &Manifest{Object: o, At: manifest.Position{File: where}}
	m.Hook, _ = gitops.Hook(o.Annotations()) // Its faults were refused before it was stored.
	m.readDirectives()
	return m
}

func (m *Manifest) readDirectives() (findings report.Findings) {
	m.Directives, findings = pipecd.Directives(m.Object)
	wave, more := gitops.Wave(m.Object, m.Hook != nil)
	m.Order = cmp.Or(m.Order, wave)
	return append(findings, more...)
}

// isInert reports whether m is never applied, so that only its key matters.
func (m *Manifest) isInert() bool { return m.Hook != nil && len(m.Hook.Points) == 0 }

// Digest identifies the manifest's text.
func (m *Manifest) Digest() string { return Digest(m.Raw) }

// List is some manifests, in the order of their source.
type List []*Manifest

// Where returns those that pass a test.
func (l List) Where(keep func(*Manifest) bool) List {
	return slices.DeleteFunc(slices.Clone(l), func(m *Manifest) bool { return !keep(m) })
}

// Keys returns their keys.
func (l List) Keys() []object.Key {
	keys := make([]object.Key, len(l))
	for i, m := range l {
		keys[i] = m.Key
	}
	return keys
}

// Objects returns their objects.
func (l List) Objects() []*object.Object {
	objects := make([]*object.Object, len(l))
	for i, m := range l {
		objects[i] = m.Object
	}
	return objects
}

// ByKey indexes them.
func (l List) ByKey() map[object.Key]*Manifest {
	byKey := make(map[object.Key]*Manifest, len(l))
	for _, m := range l {
		byKey[m.Key] = m
	}
	return byKey
}

// DataFields hold the content of ConfigMaps and Secrets.
var DataFields = []string{"data", "binaryData", "stringData"}

// IsConfig reports whether key is of a ConfigMap or a Secret.
func IsConfig(key object.Key) bool { return key.Is(object.ConfigMap) || key.Is(object.Secret) }

// IsShared reports whether several apps may well declare an object of this kind.
func IsShared(key object.Key) bool {
	return key.Is(object.Namespace) || key.Is(object.CustomResourceDefinition)
}

// Namespaces returns those of the keys, sorted.
func Namespaces(keys []object.Key) []string {
	found := map[string]bool{}
	for _, key := range keys {
		found[key.Namespace] = true
	}
	delete(found, "")
	return slices.Sorted(maps.Keys(found))
}

// Names lists at most so many of the keys, for a message.
func Names(keys []object.Key, most int) string {
	var names []string
	for _, key := range slices.SortedFunc(slices.Values(keys), object.Key.Compare) {
		names = append(names, key.Short())
	}
	return report.Some(names, most)
}

// Digest is the short hash that inventories store.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawStdEncoding.EncodeToString(sum[:12])
}

// Canonical returns some fields of an object, whatever their order and escapes in the file.
func Canonical(o *object.Object, paths ...string) (text string) {
	for _, path := range paths {
		text += fmt.Sprintf("%#v", o.Get(path).Value())
	}
	return text
}

// SetField is unstructured.SetNestedField, but takes a null on the way for an empty map.
func SetField(u *unstructured.Unstructured, value any, path ...string) {
	fields := u.Object
	for _, name := range path[:len(path)-1] {
		if object.Map(fields, name) == nil {
			fields[name] = map[string]any{}
		}
		fields = object.Map(fields, name)
	}
	fields[path[len(path)-1]] = value
}

// mostErrors keeps a folder of the wrong files from flooding the terminal.
const mostErrors = 10

// Refuse joins what is wrong with the input, so that one run shows it all. It returns nil if nothing is.
func Refuse(problems []error) error {
	if len(problems) > mostErrors {
		problems = append(problems[:mostErrors:mostErrors], fmt.Errorf("and %d more", len(problems)-mostErrors))
	}
	return report.Refuse(errors.Join(problems...))
}
