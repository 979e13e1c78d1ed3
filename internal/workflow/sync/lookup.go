package sync

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/input/render"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// lookUp answers the function of that name in a chart's templates.
func lookUp(ctx context.Context, client *cluster.Client, served *object.Catalog, q render.Query) render.Answer {
	wanted := schema.FromAPIVersionAndKind(q.APIVersion, q.Kind)
	resource, ok := served.Lookup(wanted.GroupKind())
	if !ok || !resource.Serves(wanted.Version) {
		return render.Answer{Err: served.GroupError(wanted.Group)}
	}
	if resource = resource.At(wanted.Version); !resource.Namespaced {
		q.Namespace = ""
	}
	var err error
	found := make([]*object.Object, 1)
	if q.Name == "" {
		found, err = client.ListAll(ctx, resource, cluster.ListOptions{Namespace: q.Namespace})
	} else {
		found[0], err = client.Get(ctx, resource, q.Namespace, q.Name)
	}
	if apierrors.IsNotFound(err) {
		return render.Answer{}
	} else if err != nil {
		return render.Answer{Err: fmt.Errorf("look up %s: %w", resource.Name(), err)}
	}
	return render.Answer{Found: true, Objects: found}
}

func apiVersions(catalog *object.Catalog) []string {
	var names []string
	for _, resource := range catalog.Resources() {
		for _, version := range resource.Versions {
			apiVersion := resource.At(version).APIVersion()
			names = append(names, apiVersion, apiVersion+"/"+resource.Kind)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func valueDigest(secret *object.Object) string {
	return declared.Digest([]byte(declared.Canonical(secret, "data")))
}

func valueDigests(secrets []*object.Object) map[object.Key]string {
	digests := make(map[object.Key]string, len(secrets))
	for _, secret := range secrets {
		digests[secret.Key] = valueDigest(secret)
	}
	return digests
}
