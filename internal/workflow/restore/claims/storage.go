package claims

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/target"
)

const (
	defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
	noProvisioner          = "kubernetes.io/no-provisioner"
)

// Storage is what the target has to offer to claims. What the user may not list is left to the server to judge.
type Storage struct {
	// Classes is nil if the user may not list them.
	Classes map[string]*object.Object
	Volumes []*object.Object
	// Claims are those of the draft that exist.
	Claims map[object.Key]*object.Object
}

// ReadStorage makes no request for a draft that has nothing to do with storage.
func ReadStorage(ctx context.Context, t target.Cluster, d *draft.Draft) (*Storage, error) {
	s, keys := &Storage{Claims: map[object.Key]*object.Object{}}, draft.Keys(d.Restored(object.PersistentVolumeClaim))
	if len(keys)+len(d.Restored(object.PersistentVolume))+len(d.Restored(object.StorageClass)) == 0 {
		return s, nil
	}
	var err error
	if s.Volumes, err = t.Client.ListAll(ctx, cluster.Volumes.Resource, cluster.ListOptions{}); err != nil &&
		!apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("list the target's volumes: %w", err)
	}
	if classes, err := t.Client.ListAll(ctx, cluster.StorageClasses.Resource, cluster.ListOptions{}); err == nil {
		s.Classes = map[string]*object.Object{}
		for _, class := range classes {
			s.Classes[class.Key.Name] = class
		}
	}
	live := t.Read(ctx, keys)
	for _, key := range keys {
		if claim := live(key); claim != nil {
			s.Claims[key] = claim
		}
	}
	return s, nil
}

func (s *Storage) defaultClass() string {
	for _, name := range slices.Sorted(maps.Keys(s.Classes)) {
		if s.Classes[name].Annotation(defaultClassAnnotation) == "true" {
			return name
		}
	}
	return ""
}

// addClass counts a restored class among the target's, and keeps it from taking over as the default.
func (s *Storage) addClass(it *draft.Item) error {
	if other := s.defaultClass(); other != "" && other != it.Key.Name && it.Object.Annotation(defaultClassAnnotation) == "true" {
		it.Note = "is not made the default, which " + other + " is"
		if err := it.Edit(func(u *unstructured.Unstructured) {
			delete(object.Map(u.Object, "metadata", "annotations"), defaultClassAnnotation)
		}); err != nil {
			return err
		}
	}
	if _, exists := s.Classes[it.Key.Name]; !exists && s.Classes != nil {
		s.Classes[it.Key.Name] = it.Object
	}
	return nil
}

// offers reports whether the target has a volume of this name that the claim can bind to.
func (s *Storage) offers(name string, claim object.Key) bool {
	return slices.ContainsFunc(s.Volumes, func(v *object.Object) bool {
		holder, held := claimOf(v)
		return v.Key.Name == name && phaseOf(v) == corev1.VolumeAvailable && (!held || holder == claim)
	})
}

// classFor returns the class from which a claim gets a new volume.
func (s *Storage) classFor(c *Claim, name string) (string, error) {
	spare := slices.ContainsFunc(s.Volumes, func(v *object.Object) bool {
		return phaseOf(v) == corev1.VolumeAvailable && rewrite.ClassOf(v) == name
	})
	class := s.Classes[name]
	switch {
	case s.Classes == nil || spare, name == "" && c.Data == nil:
		return name, nil
	case name == "" && s.defaultClass() != "":
		return s.defaultClass(), nil
	case name == "":
		return name, report.Errorf("%s names no StorageClass, and the cluster has neither a default one nor a free volume for its data; "+
			"add one, or name a class with %s", c.Key.Short(), report.Setting("storageClassMappings=:CLASS"))
	case class == nil:
		return name, report.Errorf("%s needs StorageClass %s, which is in neither the cluster nor the restore; map it with %s",
			c.Key.Short(), name, report.Setting("storageClassMappings").To(name+":"+cmp.Or(s.defaultClass(), "CLASS")))
	case c.Data != nil && class.Get("provisioner").Str == noProvisioner:
		return name, report.Errorf("%s needs a new volume for its data, and StorageClass %s provisions none; add a volume, or map it with %s",
			c.Key.Short(), name, report.Setting("storageClassMappings").To(name+":"+cmp.Or(s.defaultClass(), "CLASS")))
	}
	return name, nil
}
