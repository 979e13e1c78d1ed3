package pods

import (
	"cmp"
	"context"
	"errors"
	"path"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/volumes/snapshotapi"
)

type snapshotContent struct {
	Spec struct {
		DeletionPolicy string                 `json:"deletionPolicy"`
		Snapshot       corev1.ObjectReference `json:"volumeSnapshotRef"`
		Group          corev1.ObjectReference `json:"volumeGroupSnapshotRef"`
	} `json:"spec"`
}

var snapshotContents = cluster.Kind[snapshotContent]{Resource: snapshotapi.Contents}

// releaseSnapshotContent touches only content that was cut for this very snapshot.
func releaseSnapshotContent(ctx context.Context, client *cluster.Client, snapshot *object.Object) error {
	name := snapshot.Get("status.boundVolumeSnapshotContentName").String()
	if name == "" || !snapshot.Get("spec.source.persistentVolumeClaimName").Exists() {
		return nil
	}
	content, err := snapshotContents.Get(ctx, client, "", name)
	if err != nil || content.Spec.DeletionPolicy == "Delete" || content.Spec.Snapshot.UID != snapshot.UID {
		return optional(err)
	}
	_, err = snapshotContents.Merge(ctx, client, "", name, specPatch{map[string]string{"deletionPolicy": "Delete"}})
	return err
}

// releaseGroup also releases the members, whose contents have a policy of their own.
func releaseGroup(ctx context.Context, client *cluster.Client, group *object.Object) error {
	members, err := snapshotapi.MembersOf(ctx, client, group.Key)
	for _, member := range members {
		err = errors.Join(err, releaseSnapshotContent(ctx, client, member))
	}
	return errors.Join(err, releaseGroupContent(ctx, client, group), snapshotapi.UnlabelGroup(ctx, client, group.Key.Namespace, group.Key.Name))
}

// releaseGroupContent touches only content that was cut for this very group.
func releaseGroupContent(ctx context.Context, client *cluster.Client, group *object.Object) error {
	contents := cluster.Kind[snapshotContent]{Resource: snapshotapi.GroupAPI(path.Base(group.APIVersion)).Contents()}
	name := cmp.Or(group.Get("status.boundVolumeGroupSnapshotContentName").String(), "groupsnapcontent-"+string(group.UID))
	content, err := contents.Get(ctx, client, "", name)
	if err != nil || content.Spec.DeletionPolicy == "Delete" || content.Spec.Group.UID != group.UID {
		return optional(err)
	}
	_, err = contents.Merge(ctx, client, "", name, specPatch{map[string]string{"deletionPolicy": "Delete"}})
	return err
}
