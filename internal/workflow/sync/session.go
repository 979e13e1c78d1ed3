// Package sync is `davit sync`: it brings a cluster in line with an app's
// manifests and prunes what left them. It also shows an app's drift and health,
// and removes it.
//
// What belongs to an app is decided by its inventory alone, by key and UID.
// Package declared makes manifests of the source, hook and variant decide which
// hooks and stages run, and change plans and carries out each step. This package
// puts the steps in order.
package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/compat/gitops"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/kube/lease"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/sync/change"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/hook"
)

// DefaultTimeout bounds each wait, unless the request says otherwise.
const DefaultTimeout = change.DefaultTimeout

// StandardInput is the source path that stands for the environment's Stdin.
const StandardInput = "-"

// Report is the result of a sync.
type Report struct {
	*report.Report
	// Stages is set if the sync ran the app's pipeline, or would.
	Stages []StageResult `json:"stages,omitempty"`
	// OtherUndoBackups are those beside UndoBackup. JSON has them as findings.
	OtherUndoBackups []string `json:"-"`
}

// A session is the parts that every operation on an app works with.
type session struct {
	client  *cluster.Client
	request *v1alpha1.SyncSpec
	report  *Report
	app     *change.Inventory
	source  *source
	changes applier
	hooks   *hookRunner
	consent *consent
}

func newSession(operation string, env workflow.Env, request *v1alpha1.SyncSpec, spec appspec.Spec) session {
	client, r := env.Cluster, report.New(operation, spec.Name)
	r.DryRun = env.DryRun
	r.Allow(workflow.Allowed(request.Allowance)...)
	app := change.NewInventory(client, env.RecordNamespace, spec.Name, r)
	src := &source{client: client, request: request, report: r, app: app, spec: spec, stdin: env.Files.Stdin}
	changes := applier{
		request: request, source: src, app: app, account: change.NewAccount(r, src.mask),
		planner:  change.Planner{Client: client, Spec: request, Inventory: app, Report: r},
		executor: change.NewExecutor(env, request, app, r),
	}
	return session{
		client: client, request: request, report: &Report{Report: r}, app: app, source: src, changes: changes,
		hooks:   &hookRunner{client: client, report: r, changes: changes, spent: map[object.Key]*declared.Manifest{}},
		consent: &consent{ask: env.Consent(request.Confirm), report: r, agreed: map[string]bool{}},
	}
}

func checkNames(app string, namespaces ...string) error {
	if err := inventory.CheckName(app); err != nil {
		return report.Refuse(err)
	}
	for _, namespace := range namespaces {
		if namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
			return report.Refusef("%q cannot be a namespace; give one name of lower-case letters, digits and hyphens", namespace)
		}
	}
	return nil
}

// An action carries out what was planned.
type action func(context.Context) error

// whileLocked plans and, if that gives an action, takes it under the app's lock. It
// plans before it locks, so that a refusal or an idle run writes nothing, and
// again if another run has changed the app in between, or if the user was
// asked, who may have taken any time to answer.
func (s session) whileLocked(ctx context.Context, plan func(ctx context.Context, locked bool) (action, error)) error {
	busy, err := s.app.Store.IsLocked(ctx, s.report.Name)
	if err != nil {
		return err
	}
	// While another run is at work, a plan would be made of half its changes.
	var act action
	if !busy || s.report.DryRun {
		if act, err = plan(ctx, false); act == nil {
			return err
		}
	}
	ctx, unlock, err := s.app.Lock(ctx, change.Timeout(s.request))
	if err != nil {
		return err
	}
	defer unlock()
	current, err := s.app.Store.IsCurrent(ctx, s.app.App)
	if err != nil {
		return err
	}
	if busy {
		// If the holder was killed, it may have left the Leases of claims that it had deleted, which nobody asks for again.
		lease.Sweep(ctx, s.client, declared.Namespaces(slices.Collect(maps.Keys(s.app.Entries)))...)
	}
	if act == nil || !current || len(s.consent.agreed) > 0 {
		if err := s.changes.refresh(ctx); err != nil {
			return err
		}
		if err := s.app.Read(ctx, s.source.set.Future); err != nil {
			return err
		}
		if act, err = plan(ctx, true); act == nil {
			return err
		}
	}
	err = act(ctx)
	s.report.OtherUndoBackups = s.changes.executor.OtherUndos()
	if s.changes.executor.Begun() && report.IsRefusal(err) {
		return errors.New(err.Error())
	}
	return err
}

// finish records how the run ended, also after an interruption. Running says
// that the manifests are now the app's running revision.
func (s session) finish(ctx context.Context, running bool, err error) error {
	app, store, set := s.app.App, s.app.Store, s.source.set
	if app.State != inventory.Unfinished || !app.Exists() {
		return err // The run stopped before it began.
	}
	ctx, cancel := s.app.Afterwards(ctx, change.Timeout(s.request))
	defer cancel()
	app.State = inventory.Synced
	if err != nil || s.report.HasGaps() || app.Owed.Rollout {
		app.State = inventory.Failed
	}
	var saveErr error
	if running {
		var revision []*object.Object
		if keepsRevision(s.source.spec) {
			revision = set.Manifests.Objects()
		}
		saveErr = cmp.Or(store.SetRevision(ctx, app, revision), store.SetDeleteHooks(ctx, app, deleteHooksOf(set)))
	}
	if saveErr = cmp.Or(saveErr, store.Save(ctx, app)); saveErr != nil && err == nil {
		return fmt.Errorf("record what was done: %w; the next sync recovers it", saveErr)
	}
	return err
}

// keepsRevision is true for the apps that have, or may be given, a pipeline.
func keepsRevision(spec appspec.Spec) bool { return spec.Rollout != nil }

func deleteHooksOf(set declared.Set) []*object.Object {
	return hook.At(set.Hooks, hook.Deletion...).Objects()
}

// consent asks the user about each concern once.
type consent struct {
	ask    report.Consent
	report *report.Report
	agreed map[string]bool
}

// confirm does nothing for an empty concern. A dry run only mentions it.
func (c *consent) confirm(concern string) error {
	switch {
	case concern == "" || c.agreed[concern]:
		return nil
	case c.report.DryRun:
		c.report.Record(report.ConsentNeeded.Newf("%s, which needs %s", concern, report.Setting("confirm")))
		return nil
	}
	err := c.ask(concern)
	c.agreed[concern] = err == nil
	return err
}

// confirmMarked asks before a change deletes objects whose marks want that.
func (c *consent) confirmMarked(planned *change.Change, way gitops.Removal) error {
	marked := planned.NeedConsent(way)
	if len(marked) == 0 {
		return nil
	}
	return c.confirm(fmt.Sprintf("this deletes %s, marked %s=confirm", declared.Names(marked, 3), way))
}
