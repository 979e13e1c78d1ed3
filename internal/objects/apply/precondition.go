package apply

import (
	"context"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
)

// absent is a resource version that no object has. A server-side apply that
// names it creates the object, and conflicts with one that exists.
const absent = "1"

// A change is a request that holds only for one resource version of its object.
type change func(version string, dryRun bool) (*object.Object, error)

// writeAsPlanned makes a change to the version of the object that the plan saw,
// or to a later one if that loses nothing which was added since.
func (e *executor) writeAsPlanned(ctx context.Context, s *plan.Step, request change) error {
	version := absent
	if s.Action == report.Update {
		version = s.ResourceVersion
	}
	return e.write(ctx, s, func() (*object.Object, error) {
		written, err := request(version, false)
		if !apierrors.IsConflict(err) {
			return written, err
		}
		current, err := e.plan.Client.Get(ctx, s.Resource, s.Key.Namespace, s.Key.Name)
		if err != nil {
			return nil, err
		}
		latest := current.ResourceVersion()
		if err := e.plan.CheckUpdate(s, current, func() (*object.Object, error) { return request(latest, true) }); err != nil {
			return nil, err
		}
		return request(latest, false)
	})
}

// deleteAsPlanned deletes the object, unless it has changed since the plan in more than its status.
func (e *executor) deleteAsPlanned(ctx context.Context, s *plan.Step, options cluster.DeleteOptions) error {
	options.UID, options.ResourceVersion = s.Live.UID, s.Live.ResourceVersion()
	request := func() error { return e.plan.Client.Delete(ctx, s.Resource, s.Key.Namespace, s.Key.Name, options) }
	return e.retry(ctx, func() error {
		if err := request(); !apierrors.IsConflict(err) {
			return err
		}
		current, err := e.plan.Client.Get(ctx, s.Resource, s.Key.Namespace, s.Key.Name)
		if apierrors.IsNotFound(err) || err == nil && (current.UID != s.Live.UID || current.Terminating) {
			return nil
		}
		if err == nil {
			err = e.plan.CheckDeletion(s, current)
		}
		if err != nil {
			return err
		}
		options.ResourceVersion = current.ResourceVersion()
		return request()
	})
}

// mergeChange is the step's merge patch.
func (e *executor) mergeChange(ctx context.Context, s *plan.Step, options cluster.WriteOptions) change {
	return func(version string, dryRun bool) (*object.Object, error) {
		body, err := jsonpatch.MergeMergePatches(s.Patch, []byte(`{"metadata":{"resourceVersion":"`+version+`"}}`))
		if err != nil {
			return nil, err
		}
		options.DryRun = dryRun
		return e.plan.Client.Patch(ctx, s.Resource, s.Key.Namespace, s.Key.Name, types.MergePatchType, body, options)
	}
}

// addToShared writes the additions to an object that others share, and works them out again if it has changed.
func (e *executor) addToShared(ctx context.Context, s *plan.Step) error {
	return e.write(ctx, s, func() (*object.Object, error) {
		written, err := e.mergeChange(ctx, s, cluster.WriteOptions{})(s.ResourceVersion, false)
		if !apierrors.IsConflict(err) {
			return written, err
		}
		if err := e.plan.Reconsider(ctx, s); err != nil || s.Action != report.Update {
			return s.Live, err
		}
		return e.mergeChange(ctx, s, cluster.WriteOptions{})(s.ResourceVersion, false)
	})
}

func atVersion(o *object.Object, version string) (*object.Object, error) {
	return o.Edit(func(u *unstructured.Unstructured) error {
		u.SetResourceVersion(version)
		return nil
	})
}
