package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// GroupAPI is a version of the API for VolumeGroupSnapshots. They agree in all that davit uses.
type GroupAPI string

// GroupAPIs are the newest first. Which of them a cluster serves depends on the release of its snapshot controller.
var GroupAPIs = []GroupAPI{"v1", "v1beta2", "v1beta1"}

func (v GroupAPI) resource(kind, plural string, namespaced bool) object.Resource {
	return object.Resource{Group: "group" + snapshotGroup, Version: string(v), Kind: kind, Plural: plural, Namespaced: namespaced}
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

// servedGroups returns the kind of the VolumeGroupSnapshots, if the account can list them.
func (r *Runner) servedGroups(ctx context.Context, namespace string) []object.Resource {
	for _, api := range GroupAPIs {
		_, err := r.client.ListAll(ctx, api.Snapshots(), cluster.ListOptions{Namespace: namespace, MetadataOnly: true, LabelSelector: runLabel})
		if err == nil {
			return []object.Resource{api.Snapshots()}
		} else if !apierrors.IsNotFound(err) {
			break
		}
	}
	return nil
}

// LabelForGroup has a claim selected by the VolumeGroupSnapshot of that name, or with "" by none.
func LabelForGroup(ctx context.Context, client *cluster.Client, namespace, claim, group string) error {
	value := "null"
	if group != "" {
		value = fmt.Sprintf("%q", group)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, object.GroupLabel, value)
	_, err := client.Patch(ctx, cluster.Claims.Resource, namespace, claim, types.MergePatchType, patch,
		cluster.WriteOptions{FieldManager: object.GroupManager})
	return err
}

// UnlabelGroup takes its label off all the claims of a VolumeGroupSnapshot.
func UnlabelGroup(ctx context.Context, client *cluster.Client, namespace, group string) error {
	claims, err := cluster.Claims.List(ctx, client, cluster.ListOptions{Namespace: namespace, LabelSelector: object.GroupLabel + "=" + group})
	for _, claim := range claims {
		err = errors.Join(err, LabelForGroup(ctx, client, namespace, claim.Name, ""))
	}
	return err
}

// MembersOf returns the VolumeSnapshots that the controller has made for a VolumeGroupSnapshot.
func MembersOf(ctx context.Context, client *cluster.Client, group object.Key) ([]*object.Object, error) {
	all, err := client.ListAll(ctx, snapshots.Resource, cluster.ListOptions{Namespace: group.Namespace})
	return slices.DeleteFunc(all, func(o *object.Object) bool {
		return !slices.ContainsFunc(o.Owners, func(owner metav1.OwnerReference) bool { return owner.Name == group.Name })
	}), err
}

// releaseGroup also releases the members, whose contents have a policy of their own.
func releaseGroup(ctx context.Context, client *cluster.Client, group *object.Object) error {
	members, err := MembersOf(ctx, client, group.Key)
	for _, member := range members {
		err = errors.Join(err, releaseSnapshotContent(ctx, client, member))
	}
	return errors.Join(err, releaseGroupContent(ctx, client, group), UnlabelGroup(ctx, client, group.Key.Namespace, group.Key.Name))
}

// releaseGroupContent touches only content that was cut for this very group.
func releaseGroupContent(ctx context.Context, client *cluster.Client, group *object.Object) error {
	contents := cluster.Kind[snapshotContent]{Resource: GroupAPI(path.Base(group.APIVersion)).Contents()}
	name := cmp.Or(group.Get("status.boundVolumeGroupSnapshotContentName").String(), "groupsnapcontent-"+string(group.UID))
	content, err := contents.Get(ctx, client, "", name)
	if err != nil || content.Spec.DeletionPolicy == "Delete" || content.Spec.Group.UID != group.UID {
		return optional(err)
	}
	_, err = contents.Merge(ctx, client, "", name, specPatch{map[string]string{"deletionPolicy": "Delete"}})
	return err
}
