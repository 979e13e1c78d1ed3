package repo_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/test/lab/miniotest"
)

var awkwardFiles = repotest.Files{
	"empty":                    "",
	"text":                     strings.Repeat("all work and no play\n", 100_000),
	"deep/er/noise":            repotest.Noise(1, 3<<20),
	"bad\xff \"q\" \\ <é>\n#.": "name",
}

func TestStockResticChecksAndRestoresWhatWeWrite(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := repotest.New(t)
	snapshot := repotest.MustBackup(t, r, awkwardFiles)
	restores(t, storeOf(r), snapshot, awkwardFiles)

	repotest.Restic(t, r.Location(), "check", "--read-data")
	target := t.TempDir()
	repotest.Restic(t, r.Location(), "restore", snapshot.ID.String(), "--target", target)
	sameFiles(t, repotest.ReadFolder(t, target), awkwardFiles)
}

func TestWeReadAndExtendWhatStockResticWrites(t *testing.T) {
	t.Parallel()
	store, source := backend.Local(t.TempDir()), t.TempDir()
	for name, content := range awkwardFiles {
		ok(t, os.MkdirAll(filepath.Dir(filepath.Join(source, name)), 0o755))
		ok(t, os.WriteFile(filepath.Join(source, name), []byte(content), 0o644))
	}
	ok(t, os.Symlink("target\xfe", filepath.Join(source, "link")))
	repotest.Restic(t, store.Location(), "init")
	backup := repotest.ResticCommand(t, store.Location(), "backup", ".")
	backup.Dir = source
	ok(t, backup.Run())

	r := repotest.Open(t, store)
	snapshots, damaged, err := r.Snapshots(t.Context())
	if err != nil || len(snapshots) != 1 || len(damaged) != 0 {
		t.Fatalf("Snapshots() = %v, %v, %v", snapshots, damaged, err)
	}
	sameFiles(t, must(repotest.Restore(t.Context(), r, snapshots[0].Tree)), awkwardFiles)
	tree := must(r.LoadTree(t.Context(), snapshots[0].Tree))
	if got := tree.Find("link").LinkTarget; got != "target\xfe" {
		t.Errorf("link target = %q", got)
	}
	if repo.Hash(must(repo.EncodeTree(tree))) != snapshots[0].Tree && snapshots[0].Time.Location().String() == "UTC" {
		t.Error("we encode restic's tree to other bytes than restic does")
	}

	repotest.MustBackup(t, r, repotest.Files{"ours": "added"})
	repotest.Restic(t, store.Location(), "check", "--read-data")
}

func TestStockResticRestoresOurMetadata(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	w := must(r.NewWriter(t.Context()))
	defer w.Close()
	when := time.Date(2001, time.February, 3, 4, 5, 6, 7, time.UTC)
	owned := repo.Node{ModTime: when, AccessTime: when, UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}
	file, link := owned, owned
	file.Name, file.Type, file.Mode, file.Size = "file", repo.NodeFile, 0o640, 2
	file.Inode, file.DeviceID, file.Links = 7, 1, 2
	file.Content = []repo.ID{must(w.Save(t.Context(), repo.DataBlob, []byte("hi")))}
	twin := file
	twin.Name = "twin"
	link.Name, link.Type, link.Mode, link.LinkTarget = "link", repo.NodeSymlink, fs.ModeSymlink|0o777, "no\xffwhere"
	snapshot := repo.Snapshot{Tree: must(w.SaveTree(t.Context(), repo.Tree{twin, link, file}))}
	ok(t, w.Commit(t.Context(), &snapshot))

	target := t.TempDir() + "/"
	repotest.Restic(t, r.Location(), "restore", "latest", "--target", target) // beside our shared lock
	info := must(os.Stat(target + "file"))
	if info.Mode() != 0o640 || !info.ModTime().Equal(when) || !os.SameFile(info, must(os.Stat(target+"twin"))) {
		t.Errorf("restored with mode %v and time %v, or without its hard link", info.Mode(), info.ModTime())
	}
	if got := must(os.Readlink(target + "link")); got != link.LinkTarget {
		t.Errorf("link target = %q", got)
	}
}

func TestLocksAreSharedWithStockRestic(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	_, unlock, err := r.Lock(t.Context(), repo.Shared)
	ok(t, err)
	repotest.Restic(t, r.Location(), "unlock") // sends us SIGHUP to see if we are alive
	if out, err := repotest.ResticCommand(t, r.Location(), "prune").CombinedOutput(); !strings.Contains(string(out), "already locked") {
		t.Errorf("restic prune beside our lock: %v\n%s", err, out)
	}
	unlock()

	// This backup holds its lock for as long as its input stays open.
	restic := repotest.ResticCommand(t, r.Location(), "backup", "--stdin")
	input := must(restic.StdinPipe())
	defer input.Close()
	ok(t, restic.Start())
	for len(stored(t, storeOf(r), backend.Lock)) == 0 || strings.Contains(stored(t, storeOf(r), backend.Lock)[0], "-tmp-") {
		time.Sleep(20 * time.Millisecond)
	}
	_, err = r.GC(t.Context(), repo.GCOptions{})
	wantError(t, err, repo.ErrLocked)
	repotest.MustBackup(t, r, repotest.Files{"a": "beside restic"})

	ok(t, restic.Process.Kill())
	_ = restic.Wait()
	_, err = r.GC(t.Context(), repo.GCOptions{})
	wantError(t, err, repo.ErrLocked) // For all that davit can tell, it runs in a container.
	repotest.Restic(t, r.Location(), "unlock")
	_, err = r.GC(t.Context(), repo.GCOptions{})
	ok(t, err)
}

func TestMoversWriteToS3WithDelegatedAccess(t *testing.T) {
	t.Parallel()
	server := miniotest.StartTLS(t, "127.0.0.1:0")
	store := must(backend.NewS3(backend.S3Config{
		Location: server.Location("backups/prod"), CACert: server.CACert,
		AccessKeyID: server.AccessKeyID, SecretAccessKey: server.SecretAccessKey,
	}))
	r := repotest.Init(t, store)
	w := must(r.NewWriter(t.Context()))
	defer w.Close()

	var access repo.Access
	ok(t, json.Unmarshal(must(json.Marshal(must(r.Access(t.Context())))), &access))
	if text := fmt.Sprintf("%v %+v", access, access); strings.Contains(text, server.SecretAccessKey) || !strings.Contains(text, "<key>") {
		t.Error("printing an Access shows its secrets")
	}
	mover := must(must(repo.OpenAccess(t.Context(), access)).NewWriter(t.Context()))
	defer mover.Close()
	snapshot := repo.Snapshot{Tree: must(repotest.SaveFiles(t.Context(), mover, awkwardFiles))}
	if err := mover.Commit(t.Context(), &snapshot); err == nil {
		t.Error("a mover committed a snapshot")
	}
	ok(t, mover.Flush(t.Context()))

	ok(t, r.LoadIndex(t.Context()))
	ok(t, w.Commit(t.Context(), &snapshot))
	w.Close()
	must(r.GC(t.Context(), repo.GCOptions{}))
	restores(t, store, snapshot, awkwardFiles)
	check := repotest.ResticCommand(t, store.Location(), "check", "--read-data")
	check.Env = append(check.Env, server.Env()...)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("restic check: %v\n%s", err, out)
	}

	for _, pack := range must(store.List(t.Context(), backend.Pack)) {
		ok(t, store.Remove(t.Context(), backend.File{Kind: backend.Pack, Name: pack.Name}))
	}
	later := must(must(repo.OpenAccess(t.Context(), access)).NewWriter(t.Context()))
	defer later.Close()
	if later.Has(repo.TreeBlob, snapshot.Tree) {
		t.Error("a mover would refer to a pack that the store has lost")
	}

	_, err := repotest.New(t).Access(t.Context())
	wantError(t, err, backend.ErrNotShareable)
}
