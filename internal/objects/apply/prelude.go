package apply

import (
	"context"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/plan"
)

// endPrelude turns an object that was created as its prelude into the desired one, once its controller has seen it.
func (e *executor) endPrelude(ctx context.Context, s *plan.Step, options cluster.WriteOptions) error {
	waiting, cancel := context.WithTimeout(ctx, max(e.retryTimeout, DefaultRetryTimeout))
	defer cancel()
	if err := e.plan.Client.WaitObserved(waiting, s.Resource, s.Key); err != nil {
		return fmt.Errorf("its controller has not recorded the revision that its pods ran: %w", err)
	}
	return e.advance(ctx, s, s.Desired.Prelude, s.Desired.Object, options)
}

// advance takes an object that the step has created from one form to the next. Each try names a resource version.
func (e *executor) advance(ctx context.Context, s *plan.Step, from, to *object.Object, options cluster.WriteOptions) error {
	return e.write(ctx, s, func() (written *object.Object, err error) {
		err = cluster.Poll(ctx, func() (bool, error) {
			live, err := e.plan.Client.Get(ctx, s.Resource, s.Key.Namespace, s.Key.Name)
			if err != nil {
				return false, err
			}
			next, err := to.Edit(func(u *unstructured.Unstructured) error {
				u.SetResourceVersion(live.ResourceVersion())
				if u.GetAnnotations() == nil {
					u.SetAnnotations(map[string]string{}) // Without the map, the patch would also remove those that others added.
				}
				return nil
			})
			if err != nil {
				return false, err
			}
			patch, err := jsonpatch.CreateMergePatch(from.Raw, next.Raw)
			if err != nil {
				return false, err
			}
			written, err = e.plan.Client.Patch(ctx, s.Resource, s.Key.Namespace, s.Key.Name, types.MergePatchType, patch, options)
			if apierrors.IsConflict(err) { // Its controller writes the status meanwhile.
				return false, nil
			}
			s.CheckKept(patch, written)
			return true, err
		})
		return written, err
	})
}
