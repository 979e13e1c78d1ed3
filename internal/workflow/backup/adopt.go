package backup

import (
	"context"
	"slices"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/workflow"
)

// OfRun looks for what a run has stored. A name alone could be another's.
func OfRun(ctx context.Context, r *repo.Repository, runID, name string) (info archive.Info, found bool, err error) {
	backups, err := archive.List(ctx, r)
	i := slices.IndexFunc(backups, func(b archive.Info) bool { return b.RunID == runID && b.Name == name })
	if i < 0 {
		return info, false, err
	}
	return backups[i], true, nil
}

// Adopt rebuilds the report of an attempt that stored its backup and did not
// get to say so. It returns nil if there is no such backup.
func Adopt(ctx context.Context, env workflow.Env, request *v1alpha1.Backup) (*Report, error) {
	if env.RunID == "" {
		return nil, nil
	}
	r, err := env.Repository.Open(ctx, workflow.IfExists)
	if r == nil {
		return nil, err
	}
	info, found, err := OfRun(ctx, r, env.RunID, request.Name)
	if !found {
		return nil, err
	}
	ctx, unlock, err := r.Lock(ctx, repo.ReadOnly)
	if err != nil {
		return nil, err
	}
	defer unlock()
	stored, err := archive.OpenInfo(ctx, r, info)
	if err != nil {
		return nil, err
	}
	result := &Report{
		Report: report.New("backup", info.Name), Snapshot: info.ID, RepositoryID: r.Config().ID, AddedBytes: info.Added, Info: info,
	}
	result.Record(stored.Manifest.AllFindings()...)
	return result, nil
}
