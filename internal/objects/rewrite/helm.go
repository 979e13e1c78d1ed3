package rewrite

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/tidwall/gjson"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/release"
)

const releaseNamespaceAnnotation = "meta.helm.sh/release-namespace"

// mapRecord moves the record of a Helm release along with its objects. Otherwise helm
// upgrade, rollback or uninstall in a clone would act on the original.
func (m Mappings) mapRecord(source, mapped *object.Object, relations *relation.Table) (*object.Object, error) {
	// The original's record stays true to the original, wherever its objects are cloned to.
	staysBehind := len(m.Cloned) > 0 && m.Key(source.Key) == source.Key
	if len(m.NamespaceMappings) == 0 || !release.IsRecord(source) || source.Get("data.release").Str == "" || staysBehind {
		return mapped, nil
	}
	mapper := releaseMapper{m, relations, source.Key.Namespace, map[string]bool{}}
	record, err := release.Read(source)
	if err == nil {
		err = record.EditObjects(mapper.mapObject)
	}
	if err != nil {
		return nil, fmt.Errorf("move the Helm release to its new namespace: %w", err)
	}
	mapField(record, "namespace", m.NamespaceMappings)
	mapper.mapValues(record)
	return record.Into(mapped)
}

// releaseMapper maps the record of one revision of a release.
type releaseMapper struct {
	Mappings
	relations *relation.Table
	// namespace is the release's old one.
	namespace string
	// outside has the namespaces of the objects that a clone leaves to its original.
	outside map[string]bool
}

// mapObject drops an object that the mapped release does not own. A clone
// owns only those that move with it: the rest are the original's.
func (m releaseMapper) mapObject(raw []byte, _ map[string]any) ([]byte, error) {
	if gjson.GetBytes(raw, "metadata.name").Str == "" { // It is made anew each time.
		return raw, nil
	}
	o, err := object.Parse(raw)
	if err != nil {
		return nil, err
	}
	namespaced := !o.Key.Is(object.Namespace)
	if m.Catalog != nil {
		resource, served := m.Catalog.Lookup(o.Key.GroupKind())
		namespaced = resource.Namespaced || !served
	}
	key := object.NewKey(o.Key.GroupKind(), namespaced, o.Key.Name, o.Key.Namespace, m.namespace)
	if m.Cloned[m.namespace] && m.Key(key) == key {
		if namespaced {
			m.outside[key.Namespace] = true
		}
		return nil, nil
	}
	if o, err = m.relations.MapNamespaces(o, m.NamespaceMappings); err != nil {
		return nil, err
	}
	return o.Raw, nil
}

// mapValues has an upgrade render into the new namespaces, and into the clone what the original keeps elsewhere.
// An app and its database are often named as their namespace is, so the value must also be used as a namespace.
func (m releaseMapper) mapValues(record release.Record) {
	replace := func(path release.Path, value any) any {
		text, _ := value.(string)
		name := strings.ToLower(path[len(path)-1])
		if to, mapped := m.NamespaceMappings[text]; mapped && (strings.Contains(name, "namespace") || record.Fills("namespace", path)) {
			return to
		}
		if m.outside[text] && (name == "namespace" || name == "namespaceoverride" || record.Fills("namespace", path)) {
			return m.NamespaceMappings[m.namespace]
		}
		return value
	}
	for _, path := range record.Paths() {
		was := record.Value(path)
		if value := release.Substitute(path, was, replace); !reflect.DeepEqual(value, was) {
			record.SetValue(path, value)
		}
	}
}
