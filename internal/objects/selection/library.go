package selection

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// documentOf lets an object from the cluster go through the same reader as a file.
func documentOf(o *object.Object) (manifest.Document, error) {
	docs, err := manifest.Parse(o.Key.Short()+" in the cluster", o.Raw)
	if err != nil {
		return manifest.Document{}, err
	}
	return docs[0], nil
}

// ClusterRelations reads the Relations that users have put into a cluster.
func ClusterRelations(ctx context.Context, library Source) ([]v1alpha1.Relation, report.Findings, error) {
	return readLibrary(ctx, library, relationKind, ReadRelation, report.RelationIgnored)
}

// ClusterPlatforms reads the Platforms that users have put into a cluster.
func ClusterPlatforms(ctx context.Context, library Source) ([]v1alpha1.Platform, report.Findings, error) {
	return readLibrary(ctx, library, platformKind, ReadPlatform, report.PlatformIgnored)
}

func readLibrary[T v1alpha1.Relation | v1alpha1.Platform](
	ctx context.Context, library Source, kind schema.GroupKind, read func(manifest.Document) (T, error), ignored report.Code,
) (all []T, findings report.Findings, err error) {
	resource, installed := library.Catalog().Lookup(kind)
	if !installed {
		return nil, nil, nil
	}
	err = library.List(ctx, resource, Query{}, func(o *object.Object) error {
		doc, err := documentOf(o)
		if err != nil {
			return err
		}
		// One that is faulty must not stop everybody's backups.
		if value, err := read(doc); err != nil {
			findings = append(findings, ignored.On(o.Key, "%v; it is not followed", err))
		} else {
			all = append(all, value)
		}
		return nil
	})
	if apierrors.IsForbidden(err) {
		findings = append(findings, report.BeyondRights.Newf("you may not list the cluster's %ss, so they are not followed", kind.Kind).
			Remedyf("pass any that matter with --%s", resource.Plural))
	} else if err != nil {
		return nil, nil, fmt.Errorf("list the cluster's %ss: %w", kind.Kind, err)
	}
	return all, findings, nil
}
