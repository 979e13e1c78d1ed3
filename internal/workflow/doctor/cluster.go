package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/selection"
	"davit.dev/davit/internal/workflow/doctor/rights"
)

// A survey is what a cluster says of itself, as far as the account may read it.
type survey struct {
	version string
	catalog *object.Catalog
	scope   rights.Scope

	// classes are by name. They are nil if the account may not list them.
	classes map[string]*storagev1.StorageClass
	volumes []*corev1.PersistentVolume
	// releasesVolumes says that the account can have a retained volume deleted.
	releasesVolumes bool
}

// surveyCluster refuses a namespace or a class that does not exist.
func surveyCluster(ctx context.Context, client *cluster.Client, namespace string, spec v1alpha1.DoctorSpec) (s survey, err error) {
	identity, err := client.Identify(ctx)
	if err == nil {
		s.catalog, err = client.Discover(ctx)
	}
	if err == nil {
		err = s.readNamespace(ctx, client, namespace, spec)
	}
	if err == nil {
		err = s.readStorage(ctx, client, spec.StorageClasses)
	}
	if err != nil {
		return survey{}, why(ctx, err)
	}
	s.version = identity.Version
	return s, nil
}

func (s *survey) readNamespace(ctx context.Context, client *cluster.Client, namespace string, spec v1alpha1.DoctorSpec) error {
	if _, err := cluster.Namespaces.Get(ctx, client, "", namespace); apierrors.IsNotFound(err) {
		return report.Refusef("cluster %s has no namespace %s; give one that exists with -n", client.Name(), namespace)
	}
	s.scope, _ = scopeOf(spec) // The request has been checked.
	seesAll, err := client.Allowed(ctx, authorizationv1.ResourceAttributes{Verb: "list", Resource: cluster.Namespaces.Plural})
	if !seesAll {
		s.scope.Namespaces = []string{namespace}
	}
	return err
}

func (s *survey) readStorage(ctx context.Context, client *cluster.Client, named []string) error {
	classes, err := cluster.StorageClasses.List(ctx, client, cluster.ListOptions{})
	if apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("list the storage classes: %w", err)
	}
	s.classes = map[string]*storagev1.StorageClass{}
	for _, class := range classes {
		s.classes[class.Name] = class
	}
	for _, name := range named {
		if s.classes[name] == nil {
			hint := report.DidYouMean(name, slices.Collect(maps.Keys(s.classes)))
			return report.Refusef("there is no storage class %q%s", name, cmp.Or(hint, "; list them with 'kubectl get storageclasses'"))
		}
	}
	if s.volumes, err = cluster.Volumes.List(ctx, client, cluster.ListOptions{}); err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("list the volumes: %w", err)
	}
	for _, verb := range []string{"get", "patch"} {
		s.releasesVolumes, err = client.Allowed(ctx, authorizationv1.ResourceAttributes{Verb: verb, Resource: cluster.Volumes.Plural})
		if !s.releasesVolumes {
			break
		}
	}
	return err
}

func judgeCluster(name string, found survey, err error) Outcome {
	if err != nil {
		return outcome(Failed, "%s cannot be used, so nothing is tried in it", name).
			with(report.ClusterUnreachable.Newf("cluster %s cannot be used: %v", name, err).Remedyf("mend that and run doctor again"))
	}
	result := outcome(Passed, "%s is Kubernetes %s", name, found.version)
	byName := func(a, b schema.GroupVersion) int { return strings.Compare(a.String(), b.String()) }
	for _, api := range slices.SortedFunc(maps.Keys(found.catalog.Unavailable), byName) {
		if !selection.IsComputed(api.Group) {
			result.Detail += "; " + api.String() + " is down"
			result = result.with(report.ObjectsUnreadable.Newf("cannot discover the kinds of API group %s: %v", api, found.catalog.Unavailable[api]).
				Remedyf("repair or delete its APIService"))
		}
	}
	return result
}

func rightsCheck(client *cluster.Client, found survey) check {
	return check{name: "rights", quick: true, try: func(ctx context.Context, _ stepFunc) Outcome {
		job := found.scope.Jobs.String() + " of the whole cluster"
		if namespaces := found.scope.Namespaces; len(namespaces) > 0 {
			job = found.scope.Jobs.String() + " in namespace " + namespaces[0]
		}
		lacks, err := found.scope.Lacks(ctx, client, found.catalog)
		switch {
		case err != nil:
			return outcome(Failed, "cannot be told").with(report.RightsMissing.Newf("%v", why(ctx, err)).Remedyf("run doctor again"))
		case len(lacks.Of(report.Gap)) > 0:
			return outcome(Failed, "not enough for %s", job).with(lacks...)
		case len(lacks.Of(report.Warning)) > 0:
			return outcome(Limited, "enough for %s, but not with every kind", job).with(lacks...)
		case len(lacks) > 0:
			return outcome(Passed, "enough for %s; --show-notes names those that would add to it", job).with(lacks...)
		}
		return outcome(Passed, "all for %s", job)
	}}
}
