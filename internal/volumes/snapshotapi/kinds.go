// Package snapshotapi names the kinds of the CSI snapshot API, and knows what belongs to a group snapshot.
package snapshotapi

import "davit.dev/davit/internal/model/object"

// Group is the API group of single snapshots.
const Group = "snapshot.storage.k8s.io"

// The kinds of single snapshots.
var (
	Snapshots = object.Resource{Group: Group, Version: "v1", Kind: "VolumeSnapshot", Plural: "volumesnapshots", Namespaced: true}
	Classes   = object.Resource{Group: Group, Version: "v1", Kind: "VolumeSnapshotClass", Plural: "volumesnapshotclasses"}
	// Contents must be patched for a snapshot to free the storage that its class would retain.
	Contents = object.Resource{Group: Group, Version: "v1", Kind: "VolumeSnapshotContent", Plural: "volumesnapshotcontents"}
)

// GroupAPI is a version of the API for VolumeGroupSnapshots. They agree in all that davit uses.
type GroupAPI string

// GroupAPIs are the newest first. Which of them a cluster serves depends on the release of its snapshot controller.
var GroupAPIs = []GroupAPI{"v1", "v1beta2", "v1beta1"}

func (v GroupAPI) resource(kind, plural string, namespaced bool) object.Resource {
	return object.Resource{Group: "group" + Group, Version: string(v), Kind: kind, Plural: plural, Namespaced: namespaced}
}

// Snapshots are the VolumeGroupSnapshots.
func (v GroupAPI) Snapshots() object.Resource {
	return v.resource("VolumeGroupSnapshot", "volumegroupsnapshots", true)
}

// Classes are the VolumeGroupSnapshotClasses.
func (v GroupAPI) Classes() object.Resource {
	return v.resource("VolumeGroupSnapshotClass", "volumegroupsnapshotclasses", false)
}

// Contents must be patched for a group to free the storage that its class would retain.
func (v GroupAPI) Contents() object.Resource {
	return v.resource("VolumeGroupSnapshotContent", "volumegroupsnapshotcontents", false)
}
