package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/volumes/snapshotapi"
)

// classMarks tell which of a driver's classes to use. The first two are Velero's.
type classMarks struct {
	// named is a claim's annotation, preferred a class's label, and isDefault a class's annotation.
	named, preferred, isDefault string
}

const veleroClassMark = "velero.io/csi-volumesnapshot-class"

var snapshotMarks = classMarks{veleroClassMark, veleroClassMark, "snapshot.storage.kubernetes.io/is-default-class"}

// Route is how a claim's snapshot is cut and read, or why it is not.
type Route struct {
	// Class is the VolumeSnapshotClass, and copyClass the temporary claim's StorageClass.
	Class, copyClass string
	// Lacking is set in their place. It has a Remedy where the claim could have a snapshot.
	Lacking, Remedy string
	// Unsure says that the account cannot tell whether it could.
	Unsure bool

	// Volume is the claim's, or nil if the account cannot read it.
	Volume *corev1.PersistentVolume
	// BindsAtOnce says that the temporary claim does not wait for its mover.
	BindsAtOnce bool
	Group       GroupRoute
}

// Finder returns the route for a bound claim.
type Finder func(*corev1.PersistentVolumeClaim) Route

var noSnapshotClass = Route{Lacking: "no VolumeSnapshotClass serves its driver"}

// storageClasses is what a cluster offers an account.
type storageClasses struct {
	snapshots []*snapshotClass
	volumes   []*storagev1.StorageClass
	groups    groupClasses
	// spare are the volumes that any claim may take, as far as the account can see.
	spare []*corev1.PersistentVolume
	// The account may have a retained snapshot's content, or a retained volume, deleted.
	releasesContents, releasesVolumes bool
}

// Routes reads classes and volumes through reader, and asks after the rights of client's account.
func Routes(ctx context.Context, client, reader *cluster.Client) Finder {
	read := sync.OnceValues(func() (storageClasses, error) { return readClasses(ctx, client, reader) })
	return func(claim *corev1.PersistentVolumeClaim) Route {
		classes, err := read()
		switch {
		case apierrors.IsForbidden(err):
			return Route{
				Lacking: "this account may not list VolumeSnapshotClasses and StorageClasses", Unsure: true,
				Remedy: "have a cluster admin run `kubectl create clusterrolebinding NAME --clusterrole davit-list-classes " +
					"--serviceaccount NS:ACCOUNT` (or --user), or back up through the operator",
			}
		case err != nil:
			return Route{Lacking: fmt.Sprintf("the classes cannot be listed (%v)", err), Remedy: "back up again"}
		case len(classes.snapshots) == 0:
			return noSnapshotClass
		}
		volume, err := cluster.Volumes.Get(ctx, reader, "", claim.Spec.VolumeName)
		if err != nil {
			volume = nil // It is then taken to be its class's own.
		}
		route := classes.route(claim, volume)
		if route.Class != "" && !may(ctx, client, snapshots.Resource, claim.Namespace, "create", "get", "delete") {
			return Route{
				Lacking: "this account may not create, get and delete VolumeSnapshots",
				Remedy:  "grant those rights, which `davit install` gives to the role admin",
			}
		}
		if route.Group.Class != "" && !mayCutGroups(ctx, client, route.Group.api, claim.Namespace) {
			route.Group = GroupRoute{Lacking: "this account lacks the rights to VolumeGroupSnapshots that `davit install` gives to the role admin"}
		}
		return route
	}
}

func readClasses(ctx context.Context, client, reader *cluster.Client) (c storageClasses, err error) {
	if c.snapshots, err = snapshotClasses.List(ctx, reader, cluster.ListOptions{}); apierrors.IsNotFound(err) {
		return c, nil
	} else if err != nil || len(c.snapshots) == 0 {
		return c, err
	}
	c.volumes, err = cluster.StorageClasses.List(ctx, reader, cluster.ListOptions{})
	all, _ := cluster.Volumes.List(ctx, reader, cluster.ListOptions{}) // A temporary claim's volume is checked in any case.
	c.spare = slices.DeleteFunc(all, func(pv *corev1.PersistentVolume) bool { return pv.Spec.ClaimRef != nil || pv.DeletionTimestamp != nil })
	c.groups = readGroupClasses(ctx, client, reader)
	c.releasesContents = may(ctx, client, snapshotapi.Contents, "", "get", "patch")
	c.releasesVolumes = may(ctx, client, cluster.Volumes.Resource, "", "get", "patch")
	return c, err
}

// may counts a right that cannot be confirmed as lacking, so that no storage is left behind.
func may(ctx context.Context, client *cluster.Client, r object.Resource, namespace string, verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool {
		allowed, _ := client.Allowed(ctx, authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: verb, Group: r.Group, Resource: r.Plural,
		})
		return !allowed
	})
}

// route picks only classes whose storage the account can be rid of afterwards. volume may be nil.
func (c storageClasses) route(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) Route {
	i := slices.IndexFunc(c.volumes, func(class *storagev1.StorageClass) bool {
		return class.Name == storagehelpers.GetPersistentVolumeClaimClass(claim)
	})
	if i < 0 || volume != nil && driverOf(volume) != c.volumes[i].Provisioner {
		return noSnapshotClass
	}
	own := c.volumes[i]
	serving := snapshotMarks.serving(c.snapshots, claim, own.Provisioner)
	if len(serving) == 0 {
		return noSnapshotClass
	}
	usable := firstReleasable(serving, c.releasesContents)
	if usable == nil {
		return Route{
			Lacking: "VolumeSnapshotClass " + serving[0].Name + " would retain the snapshot",
			Remedy:  "have a class like it added, with deletionPolicy Delete",
		}
	}
	lacking := Route{
		Lacking: "StorageClass " + own.Name + " would retain the snapshot's temporary volume",
		Remedy:  addClass,
	}
	for _, class := range slices.Concat([]*storagev1.StorageClass{own}, c.volumes) {
		deletes := ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete) == corev1.PersistentVolumeReclaimDelete
		// Parameters can say where data may lie, and how it is encrypted.
		if !deletes && !c.releasesVolumes || class.Provisioner != own.Provisioner || !maps.Equal(class.Parameters, own.Parameters) {
			continue
		}
		if spare := c.spareFor(claim, volume, class); spare != "" {
			lacking.Lacking = "the snapshot's temporary claim would take the available volume " + spare + " of StorageClass " + class.Name
			lacking.Remedy = "reserve that volume with a claimRef, or " + addClass
			continue
		}
		return Route{
			Class: usable.Name, copyClass: class.Name, Volume: volume, Group: c.groups.route(claim, own.Provisioner), BindsAtOnce: bindsAtOnce(class),
		}
	}
	return lacking
}

const addClass = "have a class with the same parameters added, with reclaimPolicy Delete"

func bindsAtOnce(class *storagev1.StorageClass) bool {
	return ptr.Deref(class.VolumeBindingMode, storagev1.VolumeBindingImmediate) == storagev1.VolumeBindingImmediate
}

// spareFor names a volume that a copy of the claim would get in place of the snapshot's data, since the binder ignores a data source.
func (c storageClasses) spareFor(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, class *storagev1.StorageClass) string {
	size := sizeOfCopy(claim, resource.Quantity{})
	for _, pv := range c.spare {
		inReach := bindsAtOnce(class) || pv.Spec.NodeAffinity == nil ||
			volume != nil && equality.Semantic.DeepEqual(pv.Spec.NodeAffinity, volume.Spec.NodeAffinity)
		if inReach && storagehelpers.GetPersistentVolumeClass(pv) == class.Name && pv.Spec.Capacity.Storage().Cmp(size) >= 0 &&
			storagehelpers.CheckAccessModes(claim, pv) && !storagehelpers.CheckVolumeModeMismatches(&claim.Spec, &pv.Spec) {
			return pv.Name
		}
	}
	return ""
}

// firstReleasable returns nil if every class would retain storage that the account cannot release.
func firstReleasable(classes []*snapshotClass, releases bool) *snapshotClass {
	for _, class := range classes {
		if releases || class.DeletionPolicy == "Delete" {
			return class
		}
	}
	return nil
}

// serving returns a driver's classes, the best for the claim first.
func (m classMarks) serving(classes []*snapshotClass, claim *corev1.PersistentVolumeClaim, driver string) []*snapshotClass {
	rank := func(class *snapshotClass) int {
		return slices.Index([]bool{
			class.Name == claim.Annotations[m.named], class.Labels[m.preferred] == "true", class.Annotations[m.isDefault] == "true", true,
		}, true)
	}
	serving := slices.DeleteFunc(slices.Clone(classes), func(class *snapshotClass) bool { return class.Driver != driver })
	slices.SortFunc(serving, func(a, b *snapshotClass) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Name, b.Name)) })
	return serving
}

func driverOf(volume *corev1.PersistentVolume) string {
	if volume.Spec.CSI != nil {
		return volume.Spec.CSI.Driver
	}
	return volume.Annotations[storagehelpers.AnnDynamicallyProvisioned]
}
