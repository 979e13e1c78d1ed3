package copier

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/dispatch"
)

const (
	podSecurityPrefix = "pod-security.kubernetes.io/"
	enforceLabel      = podSecurityPrefix + "enforce"
)

// labelsToCopy returns the Pod Security labels that root movers need on a
// namespace that the destination already has.
func labelsToCopy(source, existing *corev1.Namespace, asRoot bool) map[string]string {
	if !asRoot || source.Labels[enforceLabel] != "privileged" {
		return nil
	}
	labels := maps.Clone(source.Labels)
	maps.DeleteFunc(labels, func(name, value string) bool {
		return !strings.HasPrefix(name, podSecurityPrefix) || existing.Labels[name] == value
	})
	return labels
}

// surveyNamespace sees one of the destination's as it will be once it has been prepared.
func surveyNamespace(ctx context.Context, job *Job, movers *dispatch.Movers, want *corev1.Namespace) (*dispatch.Site, error) {
	site, err := movers.Survey(ctx, want.Name)
	if err != nil {
		return nil, job.Destination.Wrap(err)
	}
	switch have, err := cluster.Namespaces.Get(ctx, job.Destination.Client, "", want.Name); {
	case apierrors.IsNotFound(err):
		site = site.Assume(want.Labels, want.Annotations)
	case err == nil && len(labelsToCopy(want, have, job.Config.Movers.MoverRunAsRoot)) > 0:
		job.Report.Record(report.NamespacePrivileged.On(object.NamespaceKey(want.Name),
			"namespace %s in %s gets the source's privileged Pod Security labels, for the root movers", want.Name, job.Destination.Name()))
		site = site.Assume(want.Labels, have.Annotations)
	}
	return site, nil
}

// PrepareNamespaces makes the namespaces that the claims need.
func (c *Copier) PrepareNamespaces(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(c.destination.sites)) {
		if err := prepareNamespace(ctx, c.job.Destination.Client, c.app.Namespaces[name], c.job.Config.Movers.MoverRunAsRoot); err != nil {
			return fmt.Errorf("prepare namespace %s in %s: %w", name, c.job.Destination.Name(), err)
		}
	}
	return nil
}

func prepareNamespace(ctx context.Context, client *cluster.Client, want *corev1.Namespace, asRoot bool) error {
	have, err := cluster.Namespaces.Get(ctx, client, "", want.Name)
	switch {
	case apierrors.IsNotFound(err):
		_, err = cluster.Namespaces.Create(ctx, client, "", want, cluster.WriteOptions{})
	case apierrors.IsForbidden(err):
		return nil // Whoever may not read it works in one that was made for them.
	case err == nil:
		if labels := labelsToCopy(want, have, asRoot); len(labels) > 0 {
			_, err = cluster.Namespaces.Merge(ctx, client, "", want.Name,
				metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
		}
	}
	return err
}
