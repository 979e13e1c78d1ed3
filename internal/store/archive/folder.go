package archive

import (
	"context"
	"io/fs"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"davit.dev/davit/internal/store/repo"
)

// epoch is the time of every entry that is not part of a volume, which keeps trees deterministic.
var epoch = time.Unix(0, 0).UTC()

// folder is a directory that is being put together.
type folder struct {
	folders map[string]*folder
	// fill adds the other entries when the folder is saved, so that only a few
	// folders' worth of them is in memory at a time.
	fill []func() repo.Node
	id   repo.ID
}

// at returns the folder at a slash-separated path below f, making it if need be.
func (f *folder) at(path string) *folder {
	for name := range strings.SplitSeq(path, "/") {
		if f.folders == nil {
			f.folders = map[string]*folder{}
		}
		if f.folders[name] == nil {
			f.folders[name] = &folder{}
		}
		f = f.folders[name]
	}
	return f
}

func (f *folder) add(node func() repo.Node) { f.fill = append(f.fill, node) }

// saveLeaves saves, in parallel, the folders without folders, which hold nearly all entries.
func (f *folder) saveLeaves(ctx context.Context, w *repo.Writer, group *errgroup.Group) {
	if len(f.folders) == 0 {
		group.Go(func() error { return f.save(ctx, w) })
	}
	for _, sub := range f.folders {
		sub.saveLeaves(ctx, w, group)
	}
}

// save sets the folder's id, unless it has one.
func (f *folder) save(ctx context.Context, w *repo.Writer) (err error) {
	if !f.id.IsZero() {
		return nil
	}
	tree := make(repo.Tree, 0, len(f.folders)+len(f.fill))
	for name, sub := range f.folders {
		if err := sub.save(ctx, w); err != nil {
			return err
		}
		tree = append(tree, repo.Node{
			Name: name, Type: repo.NodeDir, Mode: fs.ModeDir | 0o700,
			ModTime: epoch, AccessTime: epoch, ChangeTime: epoch, Subtree: sub.id,
		})
	}
	for _, node := range f.fill {
		tree = append(tree, node())
	}
	f.id, err = w.SaveTree(ctx, tree)
	return err
}

// fileNode is readable by its owner alone, since it may hold a Secret.
func fileNode(name string, size int, content ...repo.ID) repo.Node {
	return repo.Node{
		Name: name, Type: repo.NodeFile, Mode: 0o600,
		ModTime: epoch, AccessTime: epoch, ChangeTime: epoch, Size: uint64(size), Content: content,
	}
}
