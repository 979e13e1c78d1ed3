package operator

import (
	"cmp"
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/operator/tenant"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/schedules"
)

func addBackups(_ context.Context, o *operator, mgr manager.Manager) error {
	return addRunner(o, mgr, runKind[*v1alpha1.Backup]{
		kind:       "Backup",
		blank:      func() *v1alpha1.Backup { return &v1alpha1.Backup{} },
		copyStatus: func(to, from *v1alpha1.Backup) { to.Status = from.Status },
		finalizers: setDataFinalizer,
		complete:   inheritSettings,
		waitsFor:   o.admitBackup,
		equip:      equipBackup,
		after:      o.afterBackup,
		tend:       o.tendBackup,
	})
}

func equipBackup(env *workflow.Env, t *tenant.Tenant, resource *v1alpha1.Backup) {
	env.Repository = repositoryOf(t, resource.Spec.Repository)
	resource.Status.Series = string(seriesOf(resource))
	for _, f := range resource.Status.Findings { // admitBackup has left it there.
		if f.Code == string(report.OutsideSchedule) {
			env.Files.Selection.Record(report.OutsideSchedule.Newf("%s", f.Message).Remedyf("%s", f.Remedy))
		}
	}
}

// seriesOf goes by the label for a Backup whose status has no series.
func seriesOf(resource *v1alpha1.Backup) archive.Series {
	if name := resource.Labels[v1alpha1.ScheduleLabel]; name != "" && resource.Status.Series == "" {
		return schedules.Series(resource.Namespace, name)
	}
	return cmp.Or(archive.Series(resource.Status.Series), archive.Manual)
}

func (o *operator) afterBackup(ctx context.Context, env workflow.Env, resource *v1alpha1.Backup, result *report.Report) {
	if series := seriesOf(resource); !series.Scheduled() { // The caretaker follows a schedule's runs.
		o.expireAfter(ctx, env.Repository.Opened(), resource.Namespace, result, series)
	}
}

// clusterAlias stands for this cluster, for the teams that may not read its ID.
func (o *operator) clusterAlias(ctx context.Context) (string, error) {
	identity, err := o.self.Identify(ctx)
	return archive.ClusterAlias(string(identity.UID)), err
}

func (o *operator) lineageOf(ctx context.Context, schedule *v1alpha1.Schedule) (archive.Lineage, error) {
	alias, err := o.clusterAlias(ctx)
	if err != nil {
		return archive.Lineage{}, err
	}
	return schedules.LineageOf(schedule, alias)
}
