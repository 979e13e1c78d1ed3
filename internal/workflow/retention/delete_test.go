package retention

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func backUp(t *testing.T, r *repo.Repository, name string) archive.Info {
	t.Helper()
	w, err := archive.Create(t.Context(), r, archive.Label{Name: name})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	info, err := w.Commit(t.Context(), &archive.Manifest{})
	if err != nil {
		t.Fatal(err)
	}
	return info
}

func wantBackups(t *testing.T, r *repo.Repository, want ...string) {
	t.Helper()
	backups, err := archive.List(t.Context(), r)
	var got []string
	for _, b := range backups {
		got = append(got, b.Name)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("the repository has %q (%v), want %q", got, err, want)
	}
}

func TestSnapshotsThatDavitDidNotMakeAreLeftAlone(t *testing.T) {
	r := repotest.New(t)
	foreign := repotest.MustBackup(t, r, repotest.Files{"a": "someone's"})
	backUp(t, r, "old")
	backUp(t, r, "new")
	if _, err := Apply(t.Context(), r, Options{Policy: Policy{KeepLast: 1}}); err != nil {
		t.Fatal(err)
	}
	wantBackups(t, r, "new")
	if _, err := DeleteNamed(t.Context(), r, []string{foreign.ID.String()}, false, nil); !report.IsRefusal(err) {
		t.Errorf("deleting it by ID gave %v", err)
	}
	if _, err := r.Snapshot(t.Context(), foreign.ID); err != nil {
		t.Error(err)
	}
}

func TestNothingIsDeletedOnATypoADryRunOrWithoutConsent(t *testing.T) {
	r := repotest.New(t)
	backUp(t, r, "first")
	backUp(t, r, "second")
	if _, err := DeleteNamed(t.Context(), r, []string{"first", "secnod"}, false, nil); !errors.Is(err, archive.ErrNotFound) {
		t.Errorf("a typo gave %v", err)
	}
	if result, err := DeleteNamed(t.Context(), r, []string{"first", "second"}, true, nil); err != nil || len(result.Deleted()) != 2 || len(result.Warnings) == 0 {
		t.Errorf("a dry run gave %+v, %v", result, err)
	}
	no := func(string) error { return report.Refusef("no") }
	if result, err := DeleteNamed(t.Context(), r, []string{"first"}, false, no); err == nil || len(result.Deleted()) > 0 {
		t.Errorf("without consent: %+v, %v", result, err)
	}
	wantBackups(t, r, "first", "second")
}

func TestADamagedSnapshotIsDeletedByItsID(t *testing.T) {
	r := repotest.New(t)
	id := backUp(t, r, "broken").ID
	repotest.FlipByte(t, filepath.Join(r.Location(), "snapshots", id.String()), 20)
	r = repotest.Open(t, backend.Local(r.Location()))
	if _, err := DeleteNamed(t.Context(), r, []string{id.Short()}, false, nil); err != nil {
		t.Fatal(err)
	}
	if _, damaged, _ := r.Snapshots(t.Context()); len(damaged) > 0 {
		t.Errorf("still there: %v", damaged)
	}
}

func TestARecordNeverDeletesANamesake(t *testing.T) {
	original, repointed := repotest.New(t), repotest.New(t)
	record := Record{"nightly", original.Config().ID, backUp(t, original, "nightly").ID.String()}
	backUp(t, repointed, "nightly")
	if _, err := Delete(t.Context(), repointed, record, false); !errors.Is(err, ErrOtherRepository) {
		t.Errorf("in another store: %v", err)
	}
	wantBackups(t, repointed, "nightly")

	if _, err := Delete(t.Context(), original, record, false); err != nil {
		t.Fatal(err)
	}
	wantBackups(t, original)
	backUp(t, original, "nightly")
	if _, err := Delete(t.Context(), original, record, false); err != nil {
		t.Errorf("a second time: %v", err)
	}
	wantBackups(t, original, "nightly")
}

func TestAStoreThatRefusesDeletesFailsRetentionAndNotTheBackup(t *testing.T) {
	store := backend.Local(repotest.New(t).Location())
	r := repotest.Open(t, repotest.Faulty{Backend: store, Before: func(op repotest.Op, _ backend.File) error {
		if op == repotest.Remove {
			return repotest.ErrInjected
		}
		return nil
	}})
	backUp(t, r, "old")
	backupReport := report.New("backup", "new")
	result := After(t.Context(), r, backUp(t, r, "new"), Policy{KeepLast: 1}, backupReport)
	if backupReport.Finish(nil); backupReport.Status != report.Complete || len(backupReport.Warnings) != 1 {
		t.Errorf("the backup is %s, with warnings %q", backupReport.Status, backupReport.Warnings)
	}
	if result.Status != report.Failed || result.Backups[0].Error == "" || len(result.Deleted()) > 0 {
		t.Errorf("retention is %s: %+v", result.Status, result.Backups)
	}
	wantBackups(t, r, "old", "new")
}
