package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newObject(kind, namespace, name string) *object.Object {
	return must(object.Parse(fmt.Appendf(nil,
		`{"apiVersion":"v1", "kind":%q,"metadata":{"namespace":%q,"name":%q},"unknown":9007199254740993,"noise":"%s"}`,
		kind, namespace, name, repo.Hash([]byte(namespace+name)))))
}

func configMaps(namespaces, each int) []*object.Object {
	var objects []*object.Object
	for i := range namespaces * each {
		objects = append(objects, newObject("ConfigMap", fmt.Sprint("ns-", i/each), fmt.Sprint("map-", i%each)))
	}
	return objects
}

// fill begins a backup of objects, and leaves the commit to the caller.
func fill(t *testing.T, r *repo.Repository, label Label, objects ...*object.Object) (*Writer, *Manifest) {
	t.Helper()
	w := must(Create(t.Context(), r, label))
	t.Cleanup(w.Close)
	m := &Manifest{}
	for _, o := range objects {
		if err := w.AddObject(t.Context(), o); err != nil {
			t.Fatal(err)
		}
		m.Objects = append(m.Objects, Entry{Key: o.Key, Reason: "asked for"})
	}
	return w, m
}

func write(t *testing.T, r *repo.Repository, name string, objects ...*object.Object) Info {
	t.Helper()
	w, m := fill(t, r, Label{Name: name}, objects...)
	defer w.Close()
	return must(w.Commit(t.Context(), m))
}

func TestBackupReadsBackAndResticRestoresIt(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	r := repotest.New(t)
	objects := []*object.Object{
		newObject("Namespace", "", "shop"), newObject("Role", "shop", "system:Admin"),
		newObject("Role", "shop", "system:admin"), newObject("Secret", "shop", strings.Repeat("n", 253)),
	}
	w, m := fill(t, r, Label{Name: "first", Series: ScheduleSeries("nightly"), TTL: time.Hour, RunID: "run-1"}, objects...)
	claim, unbound := object.ClaimKey("shop", "data"), object.ClaimKey("shop", "unbound")
	files := repo.Tree{fileNode("hello", 2, must(w.Blobs().Save(t.Context(), repo.DataBlob, []byte("hi"))))}
	w.AddVolume(claim, repo.Node{Type: repo.NodeDir, Mode: fs.ModeDir | 0o750, Subtree: must(w.Blobs().SaveTree(t.Context(), files))})
	m.Volumes, m.Errors = []Volume{{Key: unbound}, {Key: claim}}, []string{"a gap"}
	written := must(w.Commit(t.Context(), m))
	w.Close()

	backup := must(Open(t.Context(), r, "first"))
	if diff := cmp.Diff(written, backup.Info) + cmp.Diff(must(m.chunks()), must(backup.Manifest.chunks())); diff != "" {
		t.Error(diff)
	}
	if written.Status != report.Incomplete || written.Objects != 4 || written.Volumes != 1 || written.TTL != time.Hour {
		t.Errorf("info is %+v", written)
	}
	if root := must(backup.VolumeRoot(t.Context(), claim)); root.Mode.Perm() != 0o750 {
		t.Errorf("the volume's root is %+v", root)
	}
	if _, err := backup.VolumeRoot(t.Context(), unbound); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a claim without data gave %v", err)
	}
	if _, err := backup.Object(t.Context(), object.NamespaceKey("other")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent object gave %v", err)
	}

	target := t.TempDir()
	repotest.Restic(t, r.Location(), "restore", "latest", "--target", target)
	for _, want := range objects {
		restored := must(os.ReadFile(filepath.Join(target, "objects", objectPath(want.Key)+".json")))
		if got := must(backup.Object(t.Context(), want.Key)); !bytes.Equal(got.Raw, want.Raw) || !bytes.Equal(restored, want.Raw) {
			t.Errorf("%s came back as %s, and from restic as %s", want.Raw, got.Raw, restored)
		}
	}
	if got := must(os.ReadFile(filepath.Join(target, "volumes/shop/data/hello"))); string(got) != "hi" {
		t.Errorf("the volume's file holds %q", got)
	}

	for location, want := range map[string][]Part{
		"/backup.json":                nil,
		"objects/Namespace/shop.json": {{Key: objects[0].Key}},
		"/objects/Role":               {{Key: objects[1].Key}, {Key: objects[2].Key}},
		"volumes/shop":                {{Key: claim, File: "."}},
		"volumes/shop/data/a/b":       {{Key: claim, File: "a/b"}},
	} {
		if got := backup.Locate(location); !slices.Equal(got, want) {
			t.Errorf("%s holds %v, want %v", location, got, want)
		}
	}
	if all := backup.Locate("/"); len(all) != 5 {
		t.Errorf("the root holds %v", all)
	}
}

func TestOnlyWhatChangedIsStoredAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	r := repotest.New(t)
	objects := configMaps(100, 100)
	added := func(name string) (Info, int64) {
		w, m := fill(t, r, Label{Name: name}, objects...)
		return must(w.Commit(t.Context(), m)), w.Added()
	}
	first, firstBytes := added("first")
	slices.Reverse(objects)
	if second, _ := added("second"); second.Tree != first.Tree {
		t.Error("the same objects in another order gave another tree")
	}
	objects = append(objects, newObject("ConfigMap", "ns-50", "new"))
	if _, n := added("third"); n*100 > firstBytes {
		t.Errorf("one more object added %d bytes to %d", n, firstBytes)
	}
}

func TestOneOfSeveralRacingRunsGetsTheName(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	results, start := make([]error, 4), make(chan struct{})
	var runs sync.WaitGroup
	for i := range results {
		w, m := fill(t, r, Label{Name: "same"}, newObject("Secret", "shop", fmt.Sprint("run-", i)))
		runs.Go(func() {
			<-start
			_, results[i] = w.Commit(t.Context(), m)
		})
	}
	close(start)
	runs.Wait()
	kept := must(Open(t.Context(), r, "same")).Keys()[0].Name
	for i, err := range results {
		if won := kept == fmt.Sprint("run-", i); won && err != nil || !won && !errors.Is(err, ErrExists) {
			t.Errorf("run %d ended with %v, and the backup is of %s", i, err, kept)
		}
	}
	if _, err := Create(t.Context(), r, Label{Name: "same"}); !report.IsRefusal(err) {
		t.Errorf("reusing the name gave %v", err)
	}
}

func TestLookupIgnoresOthersSnapshotsAndRefusesNewerLayouts(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	own := write(t, r, "nightly", newObject("Namespace", "", "shop"))
	w := must(r.NewWriter(t.Context()))
	defer w.Close()
	newer := Info{Name: "newer", Layout: Layout + 1, Tree: own.Tree}
	for _, snapshot := range []*repo.Snapshot{{Tree: own.Tree, Paths: []string{"/home"}, Tags: []string{"davit"}}, newer.snapshot()} {
		if err := w.Commit(t.Context(), snapshot); err != nil {
			t.Fatal(err)
		}
	}
	if backups := must(List(t.Context(), r)); len(backups) != 2 {
		t.Errorf("listed %v", backups)
	}
	if byID := must(Find(t.Context(), r, own.ID.Short())); byID.Name != "nightly" {
		t.Errorf("its ID found %v", byID)
	}
	for name, want := range map[string]string{"nighty": `did you mean "nightly"`, "newer": "upgrade davit", "zzz": "backup list"} {
		if _, err := Open(t.Context(), r, name); !report.IsRefusal(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("opening %s gave %v, want %q", name, err, want)
		}
	}
}

// damage flips one bit in the middle of the largest pack.
func damage(t *testing.T, r *repo.Repository) {
	t.Helper()
	var name string
	var largest []byte
	for _, pack := range must(filepath.Glob(filepath.Join(r.Location(), "data/*/*"))) {
		if data := must(os.ReadFile(pack)); len(data) > len(largest) {
			name, largest = pack, data
		}
	}
	largest[len(largest)/2] ^= 1
	if err := errors.Join(os.Remove(name), os.WriteFile(name, largest, 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestOneDamagedBlobIsNamedAndTheRestReads(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	write(t, r, "first", configMaps(2, 20)...)
	damage(t, r)
	backup := must(Open(t.Context(), r, "first"))
	read, failed := 0, 0
	err := backup.Objects(t.Context(), backup.Keys(), func(key object.Key, _ *object.Object, err error) error {
		if err == nil {
			read++
		} else if failed++; !errors.Is(err, repo.ErrDamaged) || !strings.Contains(err.Error(), key.Short()) {
			t.Errorf("%s failed with %v", key, err)
		}
		return nil
	})
	if err != nil || read != 39 || failed != 1 {
		t.Errorf("read %d objects and failed %d, with %v", read, failed, err)
	}
}

func TestClustersWithoutAnIDAreToldApartByAddress(t *testing.T) {
	scope := func(source cluster.Identity) string { return Label{}.Info(&Manifest{Source: source}).Scope }
	if scope(cluster.Identity{Server: "https://a"}) == scope(cluster.Identity{Server: "https://b"}) {
		t.Error("retention would count two clusters' backups together")
	}
	if scope(cluster.Identity{UID: "1", Server: "https://a"}) != scope(cluster.Identity{UID: "1", Server: "https://b"}) {
		t.Error("a cluster that moved began a new series")
	}
}
