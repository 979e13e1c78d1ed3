package archive

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func TestNoBackupIsCommittedOnRottenData(t *testing.T) {
	t.Parallel()
	claim, files := object.ClaimKey("shop", "data"), repotest.Files{"dir/ledger": "rots"}
	for _, series := range []Series{Manual, Undo} {
		r := repotest.New(t)
		take := func(name string) error {
			w, m := fill(t, repotest.Open(t, backend.Local(r.Location())), Label{Name: name, Series: series})
			defer w.Close()
			w.AddVolume(claim, repo.Node{Type: repo.NodeDir, Subtree: must(repotest.SaveFiles(t.Context(), w.Blobs(), files))})
			m.Volumes = []Volume{{Key: claim}}
			_, err := w.Commit(t.Context(), m)
			return err
		}
		if err := take("first"); err != nil {
			t.Fatal(err)
		}
		first := must(Open(t.Context(), r, "first"))
		repotest.Corrupt(t, r, repo.DataBlob, repo.Hash([]byte("rots")))
		if err := take("second"); !errors.Is(err, ErrUnsound) {
			t.Errorf("%s: the commit gave %v", series, err)
		}
		if err := first.ReadBack(t.Context(), claim); !errors.Is(err, repo.ErrDamaged) {
			t.Errorf("%s: reading back gave %v", series, err)
		}
		if err := errors.Join(take("second"), first.ReadBack(t.Context(), claim)); err != nil {
			t.Errorf("%s: a second attempt must mend both backups: %v", series, err)
		}
	}
}

func TestAnOutageFailsOnlyAnUndoBackupsProof(t *testing.T) {
	t.Parallel()
	store := backend.Local(t.TempDir())
	write(t, repotest.Init(t, store), "first", configMaps(1, 3)...)
	r := repotest.Open(t, repotest.Faulty{Backend: store, Before: repotest.Failing(repotest.ReadAt, backend.Pack)})
	w, m := fill(t, r, Label{Name: "second"}, configMaps(1, 3)...)
	if _, err := w.Commit(t.Context(), m); err != nil || !errors.Is(w.Unchecked, repotest.ErrInjected) {
		t.Errorf("the commit gave %v, and its check %v", err, w.Unchecked)
	}
	w, m = fill(t, r, Label{Name: "undo", Series: Undo}, configMaps(1, 3)...)
	if _, err := w.Commit(t.Context(), m); !errors.Is(err, repotest.ErrInjected) || errors.Is(err, repo.ErrDamaged) {
		t.Errorf("the commit gave %v", err)
	}
}

func TestABackupKeepsItsFindings(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	gap := report.VolumeNotCopied.On(object.ClaimKey("shop", "data"), "gone").Remedyf("mend it")
	w, m := fill(t, r, Label{Name: "first"})
	m.SetFindings(report.Findings{gap, report.DiffLimited.On(object.Key{Kind: "Nameless"}, "a note")})
	must(w.Commit(t.Context(), m))
	first := must(Open(t.Context(), r, "first"))
	if !slices.Equal(first.Manifest.Gaps(), report.Findings{gap}) || len(first.Manifest.AllFindings()) != 2 ||
		!slices.Equal(first.Info.Gaps, []report.Code{gap.Code}) {
		t.Errorf("the findings are %v, and the codes %v", first.Manifest.AllFindings(), first.Info.Gaps)
	}
	lines := Manifest{Errors: []string{"a gap"}, Warnings: []string{"a warning"}}
	if codes := lines.AllFindings().Codes(); !slices.Equal(codes, []report.Code{report.RecordedGap, report.RecordedWarning}) {
		t.Errorf("bare lines have the codes %v", codes)
	}
}

func TestDamageIsNoMistakeOfTheUsers(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	write(t, r, "first", configMaps(1, 1)...)
	first := must(Open(t.Context(), r, "first"))
	repotest.FlipByte(t, filepath.Join(r.Location(), "snapshots", first.Info.ID.String()), 20)
	listing := must(ListAll(t.Context(), repotest.Open(t, backend.Local(r.Location()))))
	if _, err := listing.Pick("first"); !errors.Is(err, repo.ErrDamaged) || report.IsRefusal(err) {
		t.Errorf("with its snapshot unreadable, the backup's name gave %v", err)
	}
	if !listing.Has(first.Info.ID) || len(listing.Findings().With(report.SnapshotUnreadable)) != 1 {
		t.Errorf("the listing is %+v", listing)
	}
}
