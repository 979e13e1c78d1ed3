package repotest

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"davit.dev/davit/internal/store/repo"
)

// Files maps slash-separated paths to contents.
type Files map[string]string

// Noise returns size incompressible bytes, the same for the same seed.
func Noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

// Backup stores files as one snapshot.
func Backup(ctx context.Context, r *repo.Repository, files Files) (repo.Snapshot, error) {
	w, err := r.NewWriter(ctx)
	if err != nil {
		return repo.Snapshot{}, err
	}
	defer w.Close()
	var snapshot repo.Snapshot
	if snapshot.Tree, err = SaveFiles(ctx, w, files); err != nil {
		return repo.Snapshot{}, err
	}
	err = w.Commit(ctx, &snapshot)
	return snapshot, err
}

// SaveFiles stores files as a tree.
func SaveFiles(ctx context.Context, w *repo.Writer, files Files) (repo.ID, error) {
	const chunkSize = 1 << 20
	modTime := time.Date(2020, time.March, 1, 0, 0, 0, 0, time.UTC)
	var tree repo.Tree
	folders := map[string]Files{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if folder, rest, nested := strings.Cut(name, "/"); nested {
			if folders[folder] == nil {
				folders[folder] = Files{}
			}
			folders[folder][rest] = files[name]
			continue
		}
		node := repo.Node{Name: name, Type: repo.NodeFile, Mode: 0o644, ModTime: modTime, Size: uint64(len(files[name]))}
		for chunk := range slices.Chunk([]byte(files[name]), chunkSize) {
			id, err := w.Save(ctx, repo.DataBlob, chunk)
			if err != nil {
				return repo.ID{}, err
			}
			node.Content = append(node.Content, id)
		}
		tree = append(tree, node)
	}
	for _, name := range slices.Sorted(maps.Keys(folders)) {
		id, err := SaveFiles(ctx, w, folders[name])
		if err != nil {
			return repo.ID{}, err
		}
		tree = append(tree, repo.Node{Name: name, Type: repo.NodeDir, Mode: fs.ModeDir | 0o755, ModTime: modTime, Subtree: id})
	}
	for i := range tree {
		tree[i].UID, tree[i].GID = uint32(os.Getuid()), uint32(os.Getgid())
	}
	return w.SaveTree(ctx, tree)
}

// MustBackup is Backup, which must succeed.
func MustBackup(t testing.TB, r *repo.Repository, files Files) repo.Snapshot {
	t.Helper()
	snapshot, err := Backup(t.Context(), r, files)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

// Restore reads back the regular files under a tree.
func Restore(ctx context.Context, r *repo.Repository, root repo.ID) (Files, error) {
	tree, err := r.LoadTree(ctx, root)
	if err != nil {
		return nil, err
	}
	files := Files{}
	for _, node := range tree {
		switch node.Type {
		case repo.NodeDir:
			below, err := Restore(ctx, r, node.Subtree)
			if err != nil {
				return nil, err
			}
			for name, content := range below {
				files[path.Join(node.Name, name)] = content
			}
		case repo.NodeFile:
			var content strings.Builder
			for _, id := range node.Content {
				data, err := r.Load(ctx, repo.DataBlob, id)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", node.Name, err)
				}
				content.Write(data)
			}
			files[node.Name] = content.String()
		}
	}
	return files, nil
}

// ReadFolder reads the regular files under a folder.
func ReadFolder(t testing.TB, dir string) Files {
	t.Helper()
	files := Files{}
	var read func(folder string)
	read = func(folder string) {
		entries, err := os.ReadDir(path.Join(dir, folder))
		if err != nil {
			t.Fatal(err)
		}
		for _, entry := range entries {
			name := path.Join(folder, entry.Name())
			if entry.IsDir() {
				read(name)
			} else if entry.Type().IsRegular() {
				data, err := os.ReadFile(path.Join(dir, name))
				if err != nil {
					t.Fatal(err)
				}
				files[name] = string(data)
			}
		}
	}
	read("")
	return files
}
