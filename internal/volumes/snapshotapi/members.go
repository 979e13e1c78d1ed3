package snapshotapi

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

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
	all, err := client.ListAll(ctx, Snapshots, cluster.ListOptions{Namespace: group.Namespace})
	return slices.DeleteFunc(all, func(o *object.Object) bool {
		return !slices.ContainsFunc(o.Owners, func(owner metav1.OwnerReference) bool { return owner.Name == group.Name })
	}), err
}
