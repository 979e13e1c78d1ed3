package archive

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func TestRefusedLastWriteLeavesNoBackupAndAFreeName(t *testing.T) {
	t.Parallel()
	store := backend.Local(t.TempDir())
	r := repotest.Init(t, store)
	failing := repotest.Open(t, repotest.Faulty{Backend: store, Before: repotest.Failing(repotest.Save, backend.Snapshot)})
	w, m := fill(t, failing, Label{Name: "first"}, configMaps(1, 3)...)
	if _, err := w.Commit(t.Context(), m); !errors.Is(err, repotest.ErrInjected) {
		t.Fatalf("the commit gave %v", err)
	}
	w.Close()
	if _, err := Find(t.Context(), r, "first"); !errors.Is(err, ErrNotFound) {
		t.Errorf("looking for the backup gave %v", err)
	}
	write(t, r, "first", configMaps(1, 3)...)
}

func TestBackupIsReadFromItsFoldersWhenItsManifestIsDamaged(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	claim := newObject("PersistentVolumeClaim", "shop", "data")
	w, m := fill(t, r, Label{Name: "first"}, claim, newObject("Namespace", "", "shop"),
		newObject("Role", "shop", "system:Admin"), newObject("Secret", "shop", strings.Repeat("n", 253)))
	tree := must(repotest.SaveFiles(t.Context(), w.Blobs(), repotest.Files{"file": "content"}))
	w.AddVolume(claim.Key, repo.Node{Type: repo.NodeDir, UID: 999, Subtree: tree})
	scratch := object.EmptyDirKey(object.NewKey(object.Pod, true, "web", "shop"), "scratch")
	w.AddVolume(scratch, repo.Node{Type: repo.NodeDir, Subtree: tree})
	m.Volumes = []Volume{{Key: claim.Key}, {Key: scratch}}
	m.Warnings = []string{hex.EncodeToString([]byte(repotest.Noise(1, 20<<10)))} // It fills the middle of the pack.
	must(w.Commit(t.Context(), m))
	intact := must(Open(t.Context(), r, "first")).Keys()
	damage(t, r)

	backup := must(Open(t.Context(), r, "first"))
	if gaps := backup.Manifest.Gaps(); !slices.Equal(backup.Keys(), intact) || len(gaps) != 1 || gaps[0].Code != report.BackupDamaged {
		t.Errorf("found %v, with the gaps %q", backup.Keys(), gaps)
	}
	if !slices.Equal(backup.Manifest.Selection.Keys, intact) {
		t.Errorf("a prune would go by %+v", backup.Manifest.Selection)
	}
	if v := backup.Manifest.Volume(claim.Key); v == nil || !v.Stored || !slices.Contains(v.Record.Owners.Users, 999) {
		t.Errorf("the volume is %+v", v)
	}
	if v := backup.Manifest.Volume(scratch); v == nil || !v.Stored {
		t.Errorf("the emptyDir is %+v", v)
	}
}

func TestParentIsTheNewestCopyOfTheSameClaim(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	data, logs, recreated := object.ClaimKey("shop", "data"), object.ClaimKey("shop", "logs"), object.ClaimKey("shop", "recreated")
	take := func(name string, claims ...object.Key) repo.ID {
		w, m := fill(t, r, Label{Name: name})
		defer w.Close()
		tree := must(repotest.SaveFiles(t.Context(), w.Blobs(), repotest.Files{"file": name}))
		for _, claim := range claims {
			w.AddVolume(claim, repo.Node{Type: repo.NodeDir, Subtree: tree})
			m.Volumes = append(m.Volumes, Volume{Key: claim, UID: "old"})
		}
		must(w.Commit(t.Context(), m))
		return tree
	}
	first, second := take("first", data, logs, recreated), take("second", data)
	take("third")
	w, _ := fill(t, r, Label{Name: "fourth"})
	parents := w.Parents(t.Context(), "", map[object.Key]types.UID{data: "old", logs: "old", recreated: "new"})
	if len(parents) != 2 || parents[data] != second || parents[logs] != first {
		t.Errorf("the parents are %v", parents)
	}
}
