package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"k8s.io/utils/ptr"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/compat/pipecd"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow"
)

// Check finds the faults in a request that show without a cluster.
func Check(request *v1alpha1.Sync) error {
	_, err := appOf(request)
	return errors.Join(err, workflow.CheckMovers(request.Spec.Movers))
}

// appOf returns the app's definition file, if it has one, under the request's fields.
func appOf(request *v1alpha1.Sync) (appspec.Spec, error) {
	spec := request.Spec
	if spec.Action == v1alpha1.SyncDelete {
		return appspec.Spec{Name: request.Name}, nil
	}
	app := appspec.Spec{Source: appspec.Source{Path: spec.Path}}
	if _, err := os.Stat(spec.Path); spec.Path != StandardInput && errors.Is(err, fs.ErrNotExist) {
		return app, fmt.Errorf("there is no file or folder %s; check the path", spec.Path)
	}
	definition, err := pipecd.Find(spec.Path)
	if err == nil && definition != "" {
		app, err = pipecd.Load(definition)
	}
	if err != nil {
		return app, err
	}
	if app.Name = cmp.Or(request.Name, app.Name); app.Name == "" {
		return app, errors.New("the app has no name; give --name, and the same one at every sync")
	}
	app.Namespace, app.CreateNamespace = ptr.Deref(spec.Namespace, app.Namespace), ptr.Deref(spec.CreateNamespace, app.CreateNamespace)
	if ptr.Deref(spec.CreateNamespace, false) && app.Namespace == "" {
		return app, report.Errorf("%s needs the namespace; give -n", report.Setting("createNamespace"))
	}
	if app.Prune = ptr.Deref(spec.Prune, app.Prune); app.Rollout != nil {
		app.Rollout.Prune = ptr.Deref(spec.Prune, app.Rollout.Prune)
	}
	app.Source.Recursive = spec.Recursive
	helm := &app.Source.Helm
	helm.Release = cmp.Or(spec.ReleaseName, helm.Release)
	helm.Overrides = appspec.Values{Files: spec.Values, Set: spec.Set, SetString: spec.SetString, SetFile: spec.SetFile}
	return app, nil
}

// Run carries out a request's action. A diff gives a *Difference, and the others a *Report. It is never nil.
func Run(ctx context.Context, env workflow.Env, request *v1alpha1.Sync) (report.Result, error) {
	app, err := appOf(request)
	if err != nil {
		return report.New("sync", request.Name), report.Refuse(err)
	}
	switch spec := &request.Spec; spec.Action {
	case v1alpha1.SyncDiff:
		return diff(ctx, newSession("diff", env, spec, app))
	case v1alpha1.SyncDelete:
		s := newSession("app delete", env, spec, app)
		return s.report, deleteApp(ctx, s)
	default:
		s := newSession("sync", env, spec, app)
		return s.report, syncApp(ctx, s)
	}
}
