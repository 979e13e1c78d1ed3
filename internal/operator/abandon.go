package operator

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"davit.dev/davit/internal/job"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow"
)

// abandon ends a run that is not to go on, for a cause.
func (r *runner[T]) abandon(ctx context.Context, resource T, cause error) error {
	clearing, cancel := context.WithTimeout(ctx, resumeTimeout)
	defer cancel()
	result, err := r.asTenant(clearing, resource, r.clearUp)
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		return r.finish(ctx, resource, result, fmt.Errorf("%w; what it left needs attention: %w", cause, err))
	case result == nil:
		return r.finish(ctx, resource, nil, cause)
	default:
		return r.finish(ctx, resource, result, nil)
	}
}

func (r *runner[T]) clearUp(ctx context.Context, env workflow.Env, resource T) (*report.Report, error) {
	if isCopy(resource) && r.abandonFinalizer != "" {
		return nil, nil // What is stopped is the original's to start.
	}
	result, err := job.Abandon(ctx, env, resource)
	if result == nil {
		return nil, err
	}
	return result.Common(), err
}

// holdUntilEnded sets the kind's abandonFinalizer for as long as the run has not ended.
func (r *runner[T]) holdUntilEnded(resource T) {
	if m, _ := markOf(resource); m.Phase.Finished() {
		controllerutil.RemoveFinalizer(resource, r.abandonFinalizer)
	} else {
		controllerutil.AddFinalizer(resource, r.abandonFinalizer)
	}
}

// abandonDeleted lets a deleted resource go once its run has been cleared up, or cannot be.
func (r *runner[T]) abandonDeleted(ctx context.Context, resource T) (reconcile.Result, error) {
	if !controllerutil.ContainsFinalizer(resource, r.abandonFinalizer) {
		return reconcile.Result{}, nil
	}
	if _, status := resource.Run(); !status.Phase.Finished() && status.Attempts > 0 {
		release, ok := r.slots.take(resource.GetNamespace())
		if !ok {
			return reconcile.Result{RequeueAfter: turnInterval}, nil
		}
		defer release()
		clearing, cancel := context.WithTimeout(ctx, resumeTimeout)
		defer cancel()
		if _, err := r.asTenant(clearing, resource, r.clearUp); ctx.Err() != nil {
			return reconcile.Result{}, nil
		} else if err != nil {
			r.tell(ctx, resource, false, "Unsettled", err.Error())
		}
	}
	return reconcile.Result{}, amendMetadata(ctx, r.operator, resource, func(stored T) { controllerutil.RemoveFinalizer(stored, r.abandonFinalizer) })
}
