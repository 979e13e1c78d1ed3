package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/store/repo"
)

var errNoFile = fmt.Errorf("%w: the object has no file", repo.ErrDamaged)

// kindIndex finds the files of one kind's objects. Its trees are read on first use.
type kindIndex struct {
	keys []object.Key // sorted

	mu    sync.Mutex
	files map[object.Key]file
}

// file is an object's blob, or why it cannot be found.
type file struct {
	id  repo.ID
	err error
}

// Object reads one object. The error wraps fs.ErrNotExist if the backup never held it.
func (r *Reader) Object(ctx context.Context, key object.Key) (found *object.Object, err error) {
	err = r.Objects(ctx, []object.Key{key}, func(_ object.Key, o *object.Object, err error) error {
		found = o
		return err
	})
	return found, err
}

// Objects reads many objects in few requests. It calls visit once for each key,
// one call at a time and in the order of storage, with the object or with why
// it cannot be read. It stops at the first error that visit returns.
func (r *Reader) Objects(ctx context.Context, keys []object.Key, visit func(object.Key, *object.Object, error) error) error {
	fail := func(key object.Key, err error) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return visit(key, nil, fmt.Errorf("read %s from backup %q: %w", key.Short(), r.Info.Name, err))
	}
	// An object's JSON holds its key, so no two share a blob.
	wanted := make(map[repo.ID]object.Key, len(keys))
	for _, key := range keys {
		if id, err := r.ContentID(ctx, key); err == nil {
			wanted[id] = key
		} else if err := fail(key, err); err != nil {
			return err
		}
	}
	return r.repo.LoadMany(ctx, repo.DataBlob, slices.Collect(maps.Keys(wanted)), func(id repo.ID, data []byte, err error) error {
		key := wanted[id]
		if err != nil {
			return fail(key, err)
		}
		o, err := object.Parse(bytes.Clone(data))
		if err != nil || o.Key != key {
			return fail(key, fmt.Errorf("%w: the object's file holds something else", repo.ErrDamaged))
		}
		return visit(key, o, nil)
	})
}

// ContentID returns the hash of an object's JSON, without reading the object.
func (r *Reader) ContentID(ctx context.Context, key object.Key) (repo.ID, error) {
	index := r.kinds[key.GroupKind()]
	if index == nil {
		return repo.ID{}, fs.ErrNotExist
	}
	index.mu.Lock()
	defer index.mu.Unlock()
	if index.files == nil {
		files := r.findFiles(ctx, key.GroupKind(), index.keys)
		if ctx.Err() != nil {
			return repo.ID{}, context.Cause(ctx)
		}
		index.files = files
	}
	found, ok := index.files[key]
	if !ok {
		return repo.ID{}, fs.ErrNotExist
	}
	return found.id, found.err
}

// findFiles gives each key of one kind its file. A tree that cannot be read
// fails the objects below it, and no others.
func (r *Reader) findFiles(ctx context.Context, kind schema.GroupKind, keys []object.Key) map[object.Key]file {
	files := make(map[object.Key]file, len(keys))
	settle := func(keys []object.Key, tree repo.Tree, err error) {
		for _, key := range keys {
			if node := tree.Find(objectFile(key)); node != nil && len(node.Content) == 1 {
				files[key] = file{id: node.Content[0]}
			} else {
				files[key] = file{err: cmp.Or(err, errNoFile)}
			}
		}
	}
	top, err := r.kindTree(ctx, kind)
	byTree := map[repo.ID][]object.Key{}
	for i, key := range keys {
		if dir := top.Find(nameElement(key.Namespace)); dir != nil {
			byTree[dir.Subtree] = append(byTree[dir.Subtree], key)
		} else {
			settle(keys[i:i+1], top, err)
		}
	}
	err = r.repo.LoadTrees(ctx, slices.Collect(maps.Keys(byTree)), func(id repo.ID, tree repo.Tree, err error) error {
		settle(byTree[id], tree, err)
		delete(byTree, id)
		return nil
	})
	for _, unread := range byTree {
		settle(unread, nil, err)
	}
	return files
}

func (r *Reader) kindTree(ctx context.Context, kind schema.GroupKind) (repo.Tree, error) {
	node, err := r.lookUp(ctx, objectsDir+"/"+kindElement(kind))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoFile
	}
	if err != nil {
		return nil, err
	}
	return r.repo.LoadTree(ctx, node.Subtree)
}
