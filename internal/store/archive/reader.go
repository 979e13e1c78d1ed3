package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo"
)

// Reader reads one backup. It is safe for concurrent use.
type Reader struct {
	Info     Info
	Manifest *Manifest
	// Salvaged, if not empty, tells the user that backup.json is damaged, and Manifest only a stand-in.
	Salvaged string

	repo   *repo.Repository
	kinds  map[schema.GroupKind]*kindIndex
	placed func() []placedPart

	mu sync.Mutex
	// trees are the few at the top, on the way to kinds and volumes.
	trees map[repo.ID]repo.Tree
}

// Open opens the backup that Find finds.
func Open(ctx context.Context, r *repo.Repository, name string) (*Reader, error) {
	info, err := Find(ctx, r, name)
	if err != nil {
		return nil, err
	}
	return OpenInfo(ctx, r, info)
}

// OpenInfo opens a backup that List returned.
func OpenInfo(ctx context.Context, r *repo.Repository, info Info) (*Reader, error) {
	if info.Layout > Layout {
		return nil, report.Refusef("backup %q has layout %d, and this davit reads up to %d; upgrade davit", info.Name, info.Layout, Layout)
	}
	if err := r.LoadIndex(ctx); err != nil {
		return nil, err
	}
	reader := &Reader{Info: info, Manifest: &Manifest{}, repo: r, kinds: map[schema.GroupKind]*kindIndex{}}
	if err := reader.load(ctx); errors.Is(err, repo.ErrDamaged) {
		return nil, fmt.Errorf("read backup %q: %w; 'davit backup verify %[1]s' shows what is lost", info.Name, err)
	} else if err != nil {
		return nil, fmt.Errorf("read backup %q: %w", info.Name, err)
	}
	reader.placed = sync.OnceValue(reader.Manifest.place)
	return reader, nil
}

func (r *Reader) load(ctx context.Context) error {
	root, err := r.repo.LoadTree(ctx, r.Info.Tree)
	if err != nil {
		return err
	}
	r.trees = map[repo.ID]repo.Tree{r.Info.Tree: root}
	if err = r.loadManifest(ctx, root.Find(manifestFile)); errors.Is(err, repo.ErrDamaged) {
		return r.salvage(ctx, err)
	}
	r.index()
	return err
}

func (r *Reader) index() {
	r.Manifest.sort()
	for _, entry := range r.Manifest.Objects {
		kind := entry.Key.GroupKind()
		if r.kinds[kind] == nil {
			r.kinds[kind] = &kindIndex{}
		}
		r.kinds[kind].keys = append(r.kinds[kind].keys, entry.Key)
	}
}

func (r *Reader) loadManifest(ctx context.Context, node *repo.Node) error {
	if node == nil {
		return fmt.Errorf("it has no %s", manifestFile)
	}
	chunks := make(map[repo.ID]string, len(node.Content))
	err := r.repo.LoadMany(ctx, repo.DataBlob, node.Content, func(id repo.ID, data []byte, err error) error {
		chunks[id] = string(data)
		return err
	})
	if err != nil {
		return err
	}
	var text []byte
	for _, id := range node.Content {
		text = append(text, chunks[id]...)
	}
	return json.Unmarshal(text, r.Manifest)
}

// Repository returns the repository that holds the backup.
func (r *Reader) Repository() *repo.Repository { return r.repo }

// Keys returns the keys of all objects, sorted.
func (r *Reader) Keys() []object.Key {
	keys := make([]object.Key, len(r.Manifest.Objects))
	for i, entry := range r.Manifest.Objects {
		keys[i] = entry.Key
	}
	return keys
}

// VolumeRoot returns the directory that holds a claim's data. Its owner and
// mode are the mount point's. The error wraps fs.ErrNotExist if there is none.
func (r *Reader) VolumeRoot(ctx context.Context, claim object.Key) (repo.Node, error) {
	node, err := r.lookUp(ctx, volumePath(claim))
	if err != nil {
		return repo.Node{}, fmt.Errorf("find the data of %s in backup %q: %w", claim.Short(), r.Info.Name, err)
	}
	return *node, nil
}

// lookUp returns the directory at a slash-separated path below a tree. It keeps what it reads in trees.
func lookUp(ctx context.Context, r *repo.Repository, root repo.ID, location string, trees map[repo.ID]repo.Tree) (*repo.Node, error) {
	node := &repo.Node{Subtree: root}
	for name := range strings.SplitSeq(location, "/") {
		if _, read := trees[node.Subtree]; !read {
			tree, err := r.LoadTree(ctx, node.Subtree)
			if err != nil {
				return nil, err
			}
			trees[node.Subtree] = tree
		}
		if node = trees[node.Subtree].Find(name); node == nil || node.Type != repo.NodeDir {
			return nil, fs.ErrNotExist
		}
	}
	return node, nil
}

func (r *Reader) lookUp(ctx context.Context, location string) (*repo.Node, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return lookUp(ctx, r.repo, r.Info.Tree, location, r.trees)
}
