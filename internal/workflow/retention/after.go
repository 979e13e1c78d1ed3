package retention

import (
	"context"
	"slices"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/repo"
)

// After applies a policy to the backups that are counted together with one that
// was just made, or in a dry run would be, and deletes whatever else has expired.
// The backups of its Schedule's predecessors are among those counted.
//
// A failure stays in the returned report, and is only a warning in the backup's
// own: the backup is good, and taking it again would mend nothing.
func After(ctx context.Context, r *repo.Repository, made archive.Info, policy Policy, backupReport *report.Report, predecessors ...archive.Predecessor) *Report {
	o := Options{Policy: policy, Lineage: archive.Lineage{Predecessors: predecessors}, DryRun: backupReport.DryRun, beside: &made}
	result, err := Apply(ctx, r, o)
	// Of the backups that it did not count, only the expired ones are news.
	result.Backups = slices.DeleteFunc(result.Backups, func(d Decision) bool {
		return d.Action == Keep && (policy.IsZero() || o.groupOf(d.Info) != groupOf(made))
	})
	result.Finish(err)
	if err != nil {
		backupReport.Record(report.RetentionFailed.Newf("retention failed, which does not affect backup %q: %v", made.Name, err))
	}
	return result
}
