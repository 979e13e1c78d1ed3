package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/cascade"
	"davit.dev/davit/internal/objects/plan"
)

// perform carries out one step. It reports whether some owner is yet to be linked.
func (e *executor) perform(ctx context.Context, s *plan.Step) (unlinked bool, err error) {
	if s.Action == report.Delete {
		return false, e.delete(ctx, s)
	}
	if err := e.clearName(ctx, s); err != nil {
		return false, err
	}
	if e.plan.Method == plan.ServerSideApply {
		err = e.applyManifest(ctx, s)
	} else {
		unlinked, err = e.writeWhole(ctx, s)
	}
	if err == nil && s.Key.Is(object.CustomResourceDefinition) {
		err = e.awaitEstablished(ctx, s)
	}
	return unlinked, err
}

// clearName removes, or waits out, the object that has the step's name.
func (e *executor) clearName(ctx context.Context, s *plan.Step) error {
	if s.Leaving != "" {
		return e.awaitGone(ctx, s, s.Leaving)
	}
	if s.Action != report.Replace {
		return nil
	}
	if err := e.retry(ctx, func() error { return e.plan.TryCreate(ctx, s) }); err != nil {
		return fmt.Errorf("the old object stays, since the new one would be turned down: %w", err)
	}
	return e.delete(ctx, s)
}

func (e *executor) delete(ctx context.Context, s *plan.Step) error {
	if !s.OneByOne {
		return e.remove(ctx, s)
	}
	return cascade.Delete(ctx, e.plan.Client, e.plan.Catalog, s, e.deleteTimeout, func() error { return e.remove(ctx, s) })
}

func (e *executor) remove(ctx context.Context, s *plan.Step) error {
	var options cluster.DeleteOptions
	if s.Orphan {
		options.Propagation = metav1.DeletePropagationOrphan
	}
	err := e.plan.CheckContents(ctx, s)
	if err == nil {
		err = e.deleteAsPlanned(ctx, s, options)
	}
	if err != nil {
		return err
	}
	if err = e.awaitGone(ctx, s, s.Live.UID); err == nil {
		s.UID = ""
	}
	return err
}

func (e *executor) awaitGone(ctx context.Context, s *plan.Step, uid types.UID) error {
	waiting, cancel := context.WithTimeout(ctx, e.deleteTimeout)
	defer cancel()
	err := e.plan.Client.WaitGone(waiting, s.Resource, s.Key.Namespace, s.Key.Name, uid)
	if err == nil || ctx.Err() != nil || waiting.Err() == nil {
		return err
	}
	finalizers := "[]"
	switch live, err := e.plan.Client.Get(ctx, s.Resource, s.Key.Namespace, s.Key.Name); {
	case apierrors.IsNotFound(err), err == nil && live.UID != uid:
		return nil // It was the server's answer that was late.
	case err == nil:
		finalizers = live.Get("[metadata.finalizers,spec.finalizers]|@flatten").Raw
	}
	return plan.Advised{Err: fmt.Errorf("it is still being deleted after %s; see what its finalizers %s wait for, then run the command again",
		e.deleteTimeout, finalizers)}
}

func (e *executor) awaitEstablished(ctx context.Context, s *plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, e.retryTimeout)
	defer cancel()
	err := cluster.Poll(ctx, func() (bool, error) {
		crd, err := e.plan.Client.Get(ctx, s.Resource, "", s.Key.Name)
		if err != nil {
			return false, err
		}
		if names := crd.Get(`status.conditions.#(type=="NamesAccepted")`); names.Get("status").Str == string(metav1.ConditionFalse) {
			return false, errors.New(names.Get("message").Str)
		}
		return crd.Get(`status.conditions.#(type=="Established").status`).Str == string(metav1.ConditionTrue), nil
	})
	if err != nil {
		return fmt.Errorf("its kind is not served: %w", err)
	}
	return nil
}

// write retries a request, and records the object that it leaves.
func (e *executor) write(ctx context.Context, s *plan.Step, request func() (*object.Object, error)) error {
	return e.retry(ctx, func() error {
		written, err := request()
		if err == nil {
			s.Written, s.UID, s.ResourceVersion, s.Generation = true, written.UID, written.ResourceVersion(), written.Generation()
		}
		return err
	})
}

func (e *executor) patch(ctx context.Context, s *plan.Step, kind types.PatchType, body []byte, options cluster.WriteOptions) error {
	return e.write(ctx, s, func() (*object.Object, error) {
		return e.plan.Client.Patch(ctx, s.Resource, s.Key.Namespace, s.Key.Name, kind, body, options)
	})
}

// writeWhole creates or updates a stored object, then puts back its status and field managers.
func (e *executor) writeWhole(ctx context.Context, s *plan.Step) (unlinked bool, err error) {
	writer, second := s.Desired.Writer()
	options := cluster.WriteOptions{FieldManager: writer}
	unlinked = len(s.Owners) > 0
	if s.Action != report.Update {
		owners := e.knownOwners(s)
		unlinked, err = len(owners) < len(s.Owners), e.create(ctx, s, owners, options)
		if apierrors.IsAlreadyExists(err) {
			unlinked, err = len(s.Owners) > 0, e.plan.Reconsider(ctx, s)
		}
		if err != nil || s.Action == report.Skip {
			return false, err
		}
	}
	if s.Desired.Merge != nil && s.Live != nil {
		second = false
	}
	if s.Action == report.Update && len(s.Changes) > 0 {
		if s.Desired.Merge != nil {
			err = e.addToShared(ctx, s)
		} else {
			err = e.writeAsPlanned(ctx, s, e.mergeChange(ctx, s, options))
		}
		if err != nil {
			return false, err
		}
	}
	if s.WritesStatus() {
		if err := e.restoreStatus(ctx, s); err != nil {
			return false, err
		}
	}
	if second {
		err = e.restoreManagers(ctx, s)
	}
	return unlinked, err
}

func (e *executor) create(ctx context.Context, s *plan.Step, owners []metav1.OwnerReference, options cluster.WriteOptions) (err error) {
	o := cmp.Or(s.Desired.Stopped, s.Desired.Prelude, s.Desired.Object)
	if len(owners) > 0 {
		o, err = o.Edit(func(u *unstructured.Unstructured) error {
			u.SetOwnerReferences(owners)
			return nil
		})
		if err != nil {
			return err
		}
	}
	err = e.write(ctx, s, func() (*object.Object, error) {
		created, err := e.plan.Client.Create(ctx, s.Resource, s.Key.Namespace, o.Raw, options)
		s.CheckKept(o.Raw, created)
		return created, err
	})
	if err == nil && s.Desired.Stopped != nil {
		err = e.advance(ctx, s, s.Desired.Stopped, cmp.Or(s.Desired.Prelude, s.Desired.Object), options)
	}
	if err != nil || s.Desired.Prelude == nil {
		return err
	}
	return e.endPrelude(ctx, s, options)
}
