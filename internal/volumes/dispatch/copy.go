package dispatch

import (
	"context"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/volumes/mover"
	"davit.dev/davit/internal/volumes/session"
)

// CheckRepository refuses to trust movers with a repository that none could open.
func (m *Movers) CheckRepository(ctx context.Context, r *repo.Repository) error {
	if !m.settings.Trusted() {
		return nil
	}
	if _, err := r.Access(ctx); err != nil {
		return report.Refusef("%s cannot be used with %s: %w; leave it out, or use an s3: repository",
			report.Setting("trustMovers"), r.Location(), err)
	}
	return nil
}

// fsGroups lists the groups to which a kubelet gives a volume's files for pods of these identities.
func fsGroups(ids ...capture.Identity) (groups []int64) {
	for _, id := range ids {
		if id.FSGroup != nil {
			groups = append(groups, *id.FSGroup)
		}
	}
	return groups
}

func emptyDirAt(name string) mover.Volume { return At(name, false) }

// At says where a mover finds a claim, or an emptyDir of that name.
func At(claim string, block bool) mover.Volume {
	if block {
		return mover.Volume{Path: "/dev/davit/" + claim, Block: true}
	}
	return mover.Volume{Path: "/volumes/" + claim}
}

// ShowProgress starts the display of one volume's copy.
func ShowProgress(ctx context.Context, claim object.Key, total int64) (progress func(mover.Totals), done func()) {
	task := report.StartTask(ctx, claim.Namespace+"/"+claim.Name, report.Bytes, total)
	return func(t mover.Totals) {
		task.Set(t.Bytes, total)
		task.Detail(report.Count(t.Files, "file"))
	}, task.Done
}

// WithRemedy adds to a mover's failure what to do about it, which follows from its code.
func WithRemedy(err error, id capture.Identity) error {
	switch session.CodeOf(err) {
	case session.Unreachable:
		return report.Errorf("%w; let pods reach the store, or leave out %s", err, report.Setting("trustMovers"))
	case session.Denied:
		return report.Errorf("%w; the mover ran as %s, so choose one that has access with %s (0 for root) or %s",
			err, id, report.Setting("moverRunAsUser"), report.Setting("moverSupplementalGroups"))
	default:
		return err
	}
}
