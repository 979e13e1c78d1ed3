package repo_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func smallDisk(t *testing.T) backend.Local {
	t.Helper()
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=12m"); err != nil {
		t.Skipf("cannot mount a small file system: %v", err)
	}
	t.Cleanup(func() { ok(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return backend.Local(dir)
}

func TestADiskWithoutAFreeByteCanBeFreed(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	large, kept := repotest.Noise(1, 2<<20), repotest.Noise(2, 300<<10)
	for name, old := range map[string]repotest.Files{
		"a pack of its own":   {"a": large},
		"the start of a pack": {"a": large, "kept": kept},
		"the end of a pack":   {"kept": kept, "z": large},
	} {
		t.Run(name, func(t *testing.T) {
			store, files := smallDisk(t), repotest.Files{"kept": kept}
			r := repotest.Init(t, store)
			doomed, snapshot := repotest.MustBackup(t, r, old), repotest.MustBackup(t, r, files)
			fill := func(name string) {
				wantError(t, os.WriteFile(filepath.Join(string(store), name), make([]byte, 12<<20), 0o600), syscall.ENOSPC)
			}
			fill("other data")
			ok(t, r.DeleteSnapshot(t.Context(), doomed.ID))
			fill("more data")
			if result := must(r.GC(t.Context(), repo.GCOptions{})); result.FreedBytes < 2<<20 || result.FreedBytes > 2<<20+10<<10 {
				t.Errorf("the clean-up gave %+v", result)
			}
			isSound(t, store)
			restores(t, store, snapshot, files)
			repotest.Restic(t, store.Location(), "check", "--read-data")
		})
	}
}

func TestAFullDiskFailsTheBackupAndLeavesTheRepositorySound(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	store := smallDisk(t)
	r, files := repotest.Init(t, store), repotest.Files{"a": "fits"}
	snapshot := repotest.MustBackup(t, r, files)

	_, err := repotest.Backup(t.Context(), r, repotest.Files{"large": repotest.Noise(4, 30<<20)})
	wantError(t, err, syscall.ENOSPC)
	if left := append(stored(t, store, backend.Temp), stored(t, store, backend.Lock)...); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
	isSound(t, store)
	must(r.GC(t.Context(), repo.GCOptions{}))
	if size := sizeOf(t, store); size > 10_000 {
		t.Errorf("%d bytes after the clean-up", size)
	}

	ok(t, syscall.Mount("", string(store), "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	isSound(t, store) // without a lock
	restores(t, store, snapshot, files)
}
