package upkeep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var claim = object.Key{Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "data"}

func configMap(name string) *object.Object {
	return must(object.Parse(fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"shop","name":%q}}`, name)))
}

// backUp stores a ConfigMap of the backup's name, one that all backups share, and a volume.
func backUp(t *testing.T, r *repo.Repository, name string, files repotest.Files) archive.Info {
	t.Helper()
	w := must(archive.Create(t.Context(), r, archive.Label{Name: name}))
	defer w.Close()
	m := &archive.Manifest{Volumes: []archive.Volume{{Key: claim, Stored: true}}}
	for _, o := range []*object.Object{configMap(name), configMap("shared")} {
		if err := w.AddObject(t.Context(), o); err != nil {
			t.Fatal(err)
		}
		m.Objects = append(m.Objects, archive.Entry{Key: o.Key})
	}
	root := must(repotest.SaveFiles(t.Context(), w.Blobs(), files))
	w.AddVolume(claim, repo.Node{Type: repo.NodeDir, Mode: fs.ModeDir | 0o755, Subtree: root})
	return must(w.Commit(t.Context(), m))
}

func losses(result *CheckReport) (lines []string) {
	for _, b := range result.Backups {
		for _, loss := range b.Lost {
			lines = append(lines, b.Name+": "+loss.String())
		}
	}
	return lines
}

func TestDamageIsNamedByBackupObjectAndFile(t *testing.T) {
	r := repotest.New(t)
	backUp(t, r, "monday", repotest.Files{"db/table": "rows", "log": "fine"})
	backUp(t, r, "tuesday", repotest.Files{"moved": "rows"})
	backUp(t, r, "wednesday", repotest.Files{"log": "fine"})
	if result, err := Check(t.Context(), r, true); err != nil || len(result.Backups) != 3 || result.BytesRead == 0 {
		t.Fatalf("before the damage: %+v, %v", result, err)
	}
	repotest.Corrupt(t, r, repo.DataBlob, repo.Hash([]byte("rows")))
	repotest.Corrupt(t, r, repo.DataBlob, repo.Hash(configMap("monday").Raw))

	want := []string{"monday: object " + configMap("monday").Key.Short(), "monday: volume shop/data: db/table", "tuesday: volume shop/data: moved"}
	result, err := Check(t.Context(), r, true)
	if !errors.Is(err, ErrDamageFound) || report.IsRefusal(err) || !slices.Equal(losses(result), want) {
		t.Errorf("Check lost %q, want %q; error %v", losses(result), want, err)
	}
	if result, err = Verify(t.Context(), r, "monday"); !errors.Is(err, ErrDamageFound) || !slices.Equal(losses(result), want[:2]) {
		t.Errorf("Verify lost %q; error %v", losses(result), err)
	}
	if _, err := Verify(t.Context(), r, "wednesday"); err != nil {
		t.Errorf("an untouched backup: %v", err)
	}
	if _, err := must(archive.Open(t.Context(), r, "monday")).Object(t.Context(), configMap("shared").Key); err != nil {
		t.Errorf("the rest of a damaged backup: %v", err)
	}
}

func TestVerifyingABackupWhoseSnapshotIsDamagedFails(t *testing.T) {
	r := repotest.New(t)
	if _, err := Verify(t.Context(), r, "first"); !report.IsRefusal(err) {
		t.Errorf("an unknown name gave %v", err)
	}
	id := backUp(t, r, "first", nil).ID
	repotest.FlipByte(t, filepath.Join(r.Location(), "snapshots", id.String()), 20)
	r = repotest.Open(t, backend.Local(r.Location()))
	if _, err := Verify(t.Context(), r, "first"); !errors.Is(err, ErrDamageFound) || report.IsRefusal(err) {
		t.Errorf("Verify gave %v", err)
	}
	if _, err := Check(t.Context(), r, false); !strings.Contains(fmt.Sprint(err), "davit backup delete "+id.Short()) {
		t.Errorf("Check gave %v", err)
	}
}

func TestADamagedKeyIsNamedWithItsRemedy(t *testing.T) {
	r := repotest.New(t)
	key := backend.File{Kind: backend.Key, Name: repo.Hash(nil).String()}
	if err := backend.Local(r.Location()).Save(t.Context(), key, []byte("rotten")); err != nil {
		t.Fatal(err)
	}
	if _, err := Check(t.Context(), r, false); !strings.Contains(fmt.Sprint(err), "Put back "+key.String()) {
		t.Errorf("Check gave %v", err)
	}
}

func copyTo(t *testing.T, from, to *repo.Repository, names ...string) (*CopyReport, []string) {
	t.Helper()
	result := must(Copy(t.Context(), from, CopyOptions{Names: names, OpenTarget: func(context.Context) (*repo.Repository, error) { return to, nil }}))
	var copied []string
	for _, b := range result.Backups {
		if b.Action == report.Create && b.Error == "" {
			copied = append(copied, b.Name)
		}
	}
	return result, copied
}

func TestCopyAddsOnlyWhatIsMissing(t *testing.T) {
	from, to := repotest.New(t), repotest.New(t)
	large := repotest.Noise(1, 2<<20)
	backUp(t, from, "first", repotest.Files{"large": large})
	backUp(t, from, "second", repotest.Files{"dir/large": large, "small": "new"})
	if _, copied := copyTo(t, from, to, "first"); !slices.Equal(copied, []string{"first"}) {
		t.Errorf("copied %q", copied)
	}
	if result, copied := copyTo(t, from, to); !slices.Equal(copied, []string{"second"}) || result.AddedBytes > 10_000 {
		t.Errorf("copied %q in %d bytes", copied, result.AddedBytes)
	}
	if result, copied := copyTo(t, to, from); len(copied)+len(result.Errors) > 0 {
		t.Errorf("copying back copied %q, with errors %q", copied, result.Errors)
	}
	must(Verify(t.Context(), to, "second"))
	t.Run("stock restic", func(t *testing.T) { repotest.Restic(t, to.Location(), "check", "--read-data") })
}

func TestCopyGoesOnPastDamageAndNamesakes(t *testing.T) {
	from, to := repotest.New(t), repotest.New(t)
	backUp(t, from, "damaged", repotest.Files{"dir/a": "rotten", "b": "1"})
	backUp(t, from, "damaged-too", repotest.Files{"dir/a": "rotten", "b": "2"})
	backUp(t, from, "taken", nil)
	backUp(t, from, "good", repotest.Files{"b": "1"})
	theirs := backUp(t, to, "taken", nil)
	repotest.Corrupt(t, from, repo.DataBlob, repo.Hash([]byte("rotten")))

	if result, copied := copyTo(t, from, to); !slices.Equal(copied, []string{"good"}) || len(result.Errors) != 3 {
		t.Errorf("copied %q, with errors %q", copied, result.Errors)
	}
	if must(archive.Find(t.Context(), to, "taken")).ID != theirs.ID {
		t.Error("the target's own backup was replaced")
	}
	must(Check(t.Context(), to, true))
}

func TestASecondCopyMendsTheFirst(t *testing.T) {
	first, second := repotest.New(t), repotest.New(t)
	backUp(t, first, "monday", repotest.Files{"table": "rows"})
	copyTo(t, first, second)
	backUp(t, first, "tuesday", repotest.Files{"moved": "rows"})
	repotest.Corrupt(t, first, repo.DataBlob, repo.Hash([]byte("rows")))

	if err := first.DeleteSnapshot(t.Context(), must(archive.Find(t.Context(), first, "monday")).ID); err != nil {
		t.Fatal(err)
	}
	must(GC(t.Context(), first, repo.GCOptions{DropDamaged: true}))
	copyTo(t, second, first)
	if result, err := Check(t.Context(), first, true); err != nil || len(result.Backups) != 2 {
		t.Errorf("lost %q from %d backups: %v", losses(result), len(result.Backups), err)
	}
}
