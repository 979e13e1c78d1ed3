package selection

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// podTemplate is the one kind of Kubernetes' own that a restore makes and a namespace's admin may not.
var podTemplate = schema.GroupKind{Kind: "PodTemplate"}

// guarded is a Source that knows its user's rights.
type guarded interface {
	mayCreate(ctx context.Context, r object.Resource, namespace string) (bool, error)
}

// excuseForbidden marks the forbidden kinds that nobody named and that the user's app cannot
// miss. They stay unlisted, so that a prune does not take their objects for new ones.
func (s *selector) excuseForbidden(ctx context.Context) {
	var names []string
	for key, u := range s.unlisted {
		if k := s.kinds[u.resource.GroupKind()]; k != nil && !k.named && apierrors.IsForbidden(u.err) && s.isDispensable(ctx, u) {
			u.excused = true
			s.unlisted[key], names = u, append(names, u.resource.Name())
		}
	}
	if len(names) > 0 {
		s.record(report.BeyondRights.Newf("you may not read %s, which no restore of yours would create", report.Some(sortedSet(names), 5)))
	}
}

func (s *selector) isDispensable(ctx context.Context, u failure) bool {
	kind := u.resource.GroupKind()
	if source, ok := s.source.(guarded); ok && kind == podTemplate && !s.isInstalled(kind) {
		allowed, err := source.mayCreate(ctx, u.resource, u.Namespace)
		return err == nil && !allowed
	}
	return s.platforms.SkipsKind(kind)
}

func unexcused(unlisted []failure) []failure {
	return slices.DeleteFunc(slices.Clone(unlisted), func(u failure) bool { return u.excused })
}
