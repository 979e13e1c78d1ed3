// Package tarball reads the objects out of a Velero or Rancher backup archive.
// It unpacks nothing to disk, and trusts nothing in the archive.
package tarball

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/version"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/compat/rancher"
	"davit.dev/davit/internal/input/compat/velero"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// Contents is what an archive turned out to hold.
type Contents struct {
	// Tool is "Velero" or "Rancher".
	Tool string
	// Time is that of the newest object's file.
	Time time.Time
	// Keys are sorted.
	Keys []object.Key
	// Resources are the objects' kinds, and those that the archive's CRDs define.
	Resources []object.Resource
	// ControllerReferences are the workloads that are to stop during a restore.
	ControllerReferences []v1alpha1.ControllerReference
	// Ignored are entries that are no part of either tool's layout.
	Ignored Sample
	// Broken are entries that should hold an object and do not, with the cause.
	Broken Sample
}

// Sample counts things and keeps the first few.
type Sample struct {
	Count int
	First []string
}

func (s *Sample) add(text string) {
	const keep = 20
	if s.Count++; s.Count <= keep {
		s.First = append(s.First, text)
	}
}

// Read calls visit with each object of an archive. Where an object is there
// at several versions, the last call for its key has the best one. What is
// wrong with the archive as a whole is a refusal.
func Read(ctx context.Context, archive io.Reader, limits Limits, visit func(*object.Object) error) (*Contents, error) {
	r := &reader{visit: visit, seen: map[object.Key]rank{}, kinds: map[schema.GroupKind]object.Resource{}}
	if err := walk(ctx, archive, limits, r.entry); err != nil {
		return nil, err
	}
	if len(r.seen) == 0 {
		if r.Broken.Count > 0 {
			return nil, report.Refusef("none of its objects can be read, such as %s", r.Broken.First[0])
		}
		return nil, report.Refusef("it holds no objects in Velero's layout or in Rancher's; " +
			"give backups/NAME/NAME.tar.gz from Velero's bucket, or the file that Rancher's Backup names")
	}
	r.Keys = slices.SortedFunc(maps.Keys(r.seen), object.Key.Compare)
	// A CRD knows more of its kind than an instance does, and the later one counts.
	r.Resources = object.NewCatalog(append(slices.Collect(maps.Values(r.kinds)), r.defined...)).Resources()
	return &r.Contents, nil
}

type reader struct {
	Contents
	visit   func(*object.Object) error
	seen    map[object.Key]rank
	kinds   map[schema.GroupKind]object.Resource
	defined []object.Resource
}

// rank chooses among the copies of one object.
type rank struct {
	preferred bool
	version   string
}

func (r rank) beats(other rank) bool {
	if r.preferred != other.preferred {
		return r.preferred
	}
	return version.CompareKubeAwareVersionStrings(r.version, other.version) > 0
}

// place is what an entry's path says of the object in it.
type place struct {
	resource  schema.GroupResource
	namespace string
	preferred bool
}

func (r *reader) entry(header *tar.Header, content []byte) error {
	name := header.Name
	switch name {
	case velero.VersionFile:
		return report.Refuse(velero.CheckVersion(content))
	case rancher.FiltersFile:
		var err error
		if r.ControllerReferences, err = rancher.ControllerReferences(content); err != nil {
			r.Broken.add(fmt.Sprintf("%q: %.200s", name, err.Error()))
		}
		return nil
	}
	if resource, namespace, preferred, ok := velero.ObjectFile(name); ok {
		r.Tool = "Velero"
		return r.object(header, content, place{resource, namespace, preferred})
	}
	if resource, namespace, ok := rancher.ObjectFile(name); ok {
		if rancher.IsEncrypted(content) {
			return report.Refusef("it is an encrypted Rancher archive (%.200q is ciphertext), which davit cannot decrypt; "+
				"restore it with Rancher's operator and back up that cluster, or make a Backup without encryptionConfigSecretName", name)
		}
		r.Tool = "Rancher"
		return r.object(header, content, place{resource: resource, namespace: namespace})
	}
	r.Ignored.add(fmt.Sprintf("%.200q", name))
	return nil
}

func (r *reader) object(header *tar.Header, content []byte, at place) error {
	o, err := parse(content, at)
	if err != nil {
		r.Broken.add(fmt.Sprintf("%.200q: %.200s", header.Name, err.Error()))
		return nil
	}
	kind := o.Key.GroupKind()
	if known, ok := r.kinds[kind]; ok && known.Namespaced != (at.namespace != "") {
		r.Broken.add(fmt.Sprintf("%.200q: its kind is both namespaced and cluster-scoped in this archive", header.Name))
		return nil
	}
	this := rank{at.preferred, strings.Clone(o.Version())}
	if earlier, ok := r.seen[o.Key]; ok && !this.beats(earlier) {
		return nil
	}
	r.seen[o.Key] = this
	r.kinds[kind] = object.Resource{
		Group: kind.Group, Version: this.version, Kind: kind.Kind, Plural: at.resource.Resource,
		Singular: strings.ToLower(kind.Kind), Namespaced: at.namespace != "", Verbs: []string{"create", "get", "list"},
	}
	if o.Key.Is(object.CustomResourceDefinition) {
		if defined := object.DefinedBy(o); defined.Version != "" {
			r.defined = append(r.defined, defined)
		}
	}
	if header.ModTime.After(r.Time) {
		r.Time = header.ModTime
	}
	return r.visit(o)
}

// parse accepts only what an API server could have sent.
func parse(content []byte, at place) (*object.Object, error) {
	if !json.Valid(content) {
		return nil, errors.New("it is not a file of JSON")
	}
	o, err := object.Parse(content)
	if err != nil {
		return nil, err
	}
	const maxName = 4096 // Roles' names have no limit of their own.
	isLabel := func(text string) bool { return len(validation.IsDNS1123Label(text)) == 0 }
	switch key := o.Key; {
	case key.Group != at.resource.Group || key.Namespace != at.namespace:
		return nil, fmt.Errorf("it holds %s, which belongs elsewhere", key)
	case !isLabel(strings.ToLower(key.Kind)) || !isLabel(o.Version()) || !isLabel(at.resource.Resource),
		key.Group != "" && len(validation.IsDNS1123Subdomain(key.Group)) > 0,
		key.Namespace != "" && !isLabel(key.Namespace),
		key.Name == "." || key.Name == ".." || strings.ContainsAny(key.Name, "/%"),
		len(key.Name) > maxName || !utf8.ValidString(key.Name):
		return nil, fmt.Errorf("%s is not a valid kind, namespace and name", key)
	}
	return o, nil
}
