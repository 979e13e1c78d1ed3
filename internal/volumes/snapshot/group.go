package snapshot

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/pods"
	"davit.dev/davit/internal/volumes/snapshotapi"
)

var groupMarks = classMarks{
	named: "velero.io/csi-volume-group-snapshot-class", preferred: "velero.io/csi-volumegroupsnapshot-class",
	isDefault: "groupsnapshot.storage.kubernetes.io/is-default-class",
}

// GroupRoute is how a claim is cut together with others of its driver, or why it is not.
type GroupRoute struct {
	// Class is the VolumeGroupSnapshotClass. Lacking is set in its place.
	Class, Driver, Lacking string

	api snapshotapi.GroupAPI
}

// groupClasses is what a cluster offers an account.
type groupClasses struct {
	api snapshotapi.GroupAPI
	all []*snapshotClass
	// releases says that the account may have a retained group deleted.
	releases bool
	err      error
}

func readGroupClasses(ctx context.Context, client, reader *cluster.Client) (c groupClasses) {
	for _, c.api = range snapshotapi.GroupAPIs {
		kind := cluster.Kind[snapshotClass]{Resource: c.api.Classes()}
		if c.all, c.err = kind.List(ctx, reader, cluster.ListOptions{}); !apierrors.IsNotFound(c.err) {
			c.releases = len(c.all) > 0 && may(ctx, client, c.api.Contents(), "", "get", "patch") &&
				may(ctx, client, snapshotapi.Contents, "", "get", "patch")
			return c
		}
	}
	return groupClasses{}
}

func (c groupClasses) route(claim *corev1.PersistentVolumeClaim, driver string) GroupRoute {
	serving := groupMarks.serving(c.all, claim, driver)
	usable := firstReleasable(serving, c.releases)
	switch {
	case apierrors.IsForbidden(c.err):
		return GroupRoute{Lacking: "this account may not list VolumeGroupSnapshotClasses"}
	case c.err != nil:
		return GroupRoute{Lacking: fmt.Sprintf("the VolumeGroupSnapshotClasses cannot be listed (%v)", c.err)}
	case len(serving) == 0:
		return GroupRoute{Lacking: "no VolumeGroupSnapshotClass serves its driver"}
	case usable == nil:
		return GroupRoute{Lacking: "VolumeGroupSnapshotClass " + serving[0].Name + " would retain the snapshots"}
	}
	return GroupRoute{Class: usable.Name, Driver: driver, api: c.api}
}

func mayCutGroups(ctx context.Context, client *cluster.Client, api snapshotapi.GroupAPI, namespace string) bool {
	return may(ctx, client, api.Snapshots(), namespace, "create", "get", "list", "delete") &&
		may(ctx, client, snapshots.Resource, namespace, "list") && may(ctx, client, cluster.Claims.Resource, namespace, "patch")
}

// GroupClass returns the class for claims of one driver: the first that a claim names, or else the best.
func GroupClass(sources []Source) string {
	named := slices.IndexFunc(sources, func(s Source) bool { return s.Claim.Annotations[groupMarks.named] == s.Route.Group.Class })
	return sources[max(named, 0)].Route.Group.Class
}

type groupSnapshot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Class  string `json:"volumeGroupSnapshotClassName"`
		Source struct {
			Selector metav1.LabelSelector `json:"selector"`
		} `json:"source"`
	} `json:"spec"`
}

// CutGroup cuts claims of one namespace and driver at one instant, and returns their snapshots in the same order.
func (c Cutter) CutGroup(ctx context.Context, sources []Source) (cut []*Snapshot, err error) {
	namespace, kind := sources[0].Claim.Namespace, sources[0].Route.Group.api.Snapshots()
	request := groupSnapshot{
		TypeMeta:   metav1.TypeMeta{APIVersion: kind.APIVersion(), Kind: kind.Kind},
		ObjectMeta: c.Runner.Meta(namespace, strings.TrimPrefix(object.GroupManager, "davit-")),
	}
	// Velero's label would not do, since claims that are not to be cut may have it too.
	request.Spec.Class, request.Spec.Source.Selector.MatchLabels = GroupClass(sources), map[string]string{object.GroupLabel: request.Name}
	defer c.Unlabel(ctx, namespace, request.Name)
	var names []string
	for _, source := range sources {
		if err := snapshotapi.LabelForGroup(ctx, c.Client, namespace, source.Claim.Name, request.Name); err != nil {
			return nil, fmt.Errorf("label claim %s for a VolumeGroupSnapshot: %w", source.Claim.Name, err)
		}
		names = append(names, source.Claim.Name)
	}
	group := Snapshot{Source: sources[0], inGroup: true}
	if group.made, err = c.Runner.Create(ctx, kind, &request.ObjectMeta, request); err != nil {
		return nil, fmt.Errorf("create a VolumeGroupSnapshot: %w", err)
	}
	if err := c.awaitCut(ctx, &group, "the group snapshot of claims "+strings.Join(names, ", ")+" in "+namespace); err != nil {
		return nil, err
	}
	for _, group.Source = range sources {
		cut = append(cut, new(group))
	}
	return cut, nil
}

// Unlabel takes a group's label off its claims, also after Ctrl-C.
func (c Cutter) Unlabel(ctx context.Context, namespace, group string) {
	ctx, cancel := pods.AfterInterrupt(ctx)
	defer cancel()
	if err := snapshotapi.UnlabelGroup(ctx, c.Client, namespace, group); err != nil {
		report.Notef(ctx, "the label %s stays on claims in %s, for their next backup to remove: %v", object.GroupLabel, namespace, err)
	}
}
