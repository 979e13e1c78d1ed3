package backup

import (
	"context"
	"slices"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func TestDamageIsMendedOrElseIsAGap(t *testing.T) {
	t.Parallel()
	for _, mends := range []bool{true, false} {
		r, attempts := repotest.New(t), 0
		var root repo.Node
		take := func(name string, stores bool) *Report {
			opened := repotest.Open(t, backend.Local(r.Location()))
			open := func(context.Context) (*repo.Repository, error) { return opened, nil }
			return must(untilSound(t.Context(), func(last bool) (*Report, error) {
				attempts++
				rep := &Report{Report: report.New("backup", name)}
				ctx, to, err := openDestination(t.Context(), open, archive.Label{Name: name}, false)
				if err != nil {
					return rep, err
				}
				defer to.close()
				if stores {
					root = repo.Node{Type: repo.NodeDir, Subtree: must(repotest.SaveFiles(ctx, to.writer.Blobs(), repotest.Files{"ledger": "rots"}))}
				}
				claim := object.ClaimKey("shop", "data")
				to.writer.AddVolume(claim, root)
				return rep, to.commit(ctx, &archive.Manifest{Volumes: []archive.Volume{{Key: claim}}}, rep, last)
			}))
		}
		take("first", true)
		repotest.Corrupt(t, r, repo.DataBlob, repo.Hash([]byte("rots")))
		attempts = 0
		second := take("second", mends)
		want, status, wantAttempts := report.DamageMended, report.Complete, 2
		if !mends {
			want, status, wantAttempts = report.BackupDamaged, report.Incomplete, maxAttempts
		}
		stored := must(archive.Open(t.Context(), r, "second"))
		if !slices.Equal(second.Findings.Codes(), []report.Code{want}) || stored.Info.Status != status || attempts != wantAttempts {
			t.Errorf("after %d attempts it is %s, with %v", attempts, stored.Info.Status, second.Findings)
		}
	}
}
