package apply

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
)

// applyManifest writes a manifest by server-side apply.
func (e *executor) applyManifest(ctx context.Context, s *plan.Step) error {
	if s.Action == report.Update && s.Desired.Policy == plan.Overwrite {
		if err := e.writeAsPlanned(ctx, s, e.overwrite(ctx, s)); err != nil {
			return err
		}
	}
	return e.writeAsPlanned(ctx, s, func(version string, dryRun bool) (*object.Object, error) {
		o, err := atVersion(s.Desired.Object, version)
		if err != nil {
			return nil, err
		}
		options := s.Desired.ApplyOptions()
		options.DryRun = dryRun
		applied, err := e.plan.Client.Patch(ctx, s.Resource, s.Key.Namespace, s.Key.Name, types.ApplyPatchType, o.Raw, options)
		if err != nil || dryRun {
			return applied, err
		}
		s.CheckKept(o.Raw, applied)
		if s.Action == report.Update {
			applied, err = e.dropFormerDeployers(ctx, s, applied)
		}
		s.Applied = applied
		return applied, err
	})
}

// overwrite does what `kubectl replace` does, but leaves finalizers to their controllers.
func (e *executor) overwrite(ctx context.Context, s *plan.Step) change {
	return func(version string, dryRun bool) (*object.Object, error) {
		live, err := e.plan.Client.Get(ctx, s.Resource, s.Key.Namespace, s.Key.Name)
		if err != nil {
			return nil, err
		}
		o, err := s.Desired.Object.Edit(func(u *unstructured.Unstructured) error {
			u.SetResourceVersion(version)
			object.Map(u.Object, "metadata")["finalizers"] = live.Get("metadata.finalizers").Value()
			return nil
		})
		if err != nil {
			return nil, err
		}
		return e.plan.Client.Update(ctx, s.Resource, s.Key.Namespace, s.Key.Name, o.Raw, cluster.WriteOptions{Strict: true, DryRun: dryRun})
	}
}

// formerDeployers are the field managers of tools that write whole manifests.
var formerDeployers = []string{
	"kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubectl-last-applied", "before-first-apply",
	"helm", "kustomize-controller", "helm-controller", "argocd-controller",
}

// dropFormerDeployers ends the ownership, but not the values, of whatever
// deployed the object before. While that shares the fields, none that leaves
// the manifest would leave the object.
func (e *executor) dropFormerDeployers(ctx context.Context, s *plan.Step, applied *object.Object) (*object.Object, error) {
	managers := applied.Managers()
	kept := slices.DeleteFunc(slices.Clone(managers), func(m object.Manager) bool {
		written := m.Name == cluster.FieldManager && m.Operation == metav1.ManagedFieldsOperationUpdate
		return m.Subresource == "" && (written || slices.Contains(formerDeployers, m.Name))
	})
	// An empty list would mean "no change", and a manifest without fields has none to lose.
	if len(kept) == len(managers) || len(kept) == 0 {
		return applied, nil
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": applied.ResourceVersion(), "managedFields": kept}})
	if err != nil {
		return nil, err
	}
	return e.plan.Client.Patch(ctx, s.Resource, s.Key.Namespace, s.Key.Name, types.MergePatchType, patch, cluster.WriteOptions{})
}
