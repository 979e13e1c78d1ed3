package doctor

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/crypt"
	"davit.dev/davit/internal/store/repo"
)

// A sample is the content of a scratch volume's one file. It is random, so that no older copy can pass for it.
type sample []byte

const sampleName = "davit-doctor"

func newSample() sample { return crypt.Random(1 << 20) }

// newScratchRepository keeps the sample out of the user's repository, and off their disk.
func newScratchRepository(ctx context.Context) (*repo.Repository, error) {
	return repo.Init(ctx, new(backend.Memory), rand.Text(), repo.CheapKDF)
}

// store returns the root of a volume that has the sample, and belongs to the mover who writes it.
func (s sample) store(ctx context.Context, r *repo.Repository, owner capture.Identity) (root repo.Node, err error) {
	writer, err := r.NewWriter(ctx)
	if err != nil {
		return root, err
	}
	defer writer.Close()
	blob, err := writer.Save(ctx, repo.DataBlob, s)
	if err != nil {
		return root, err
	}
	now := time.Now()
	root = repo.Node{
		Type: repo.NodeDir, Mode: fs.ModeDir | 0o755, ModTime: now, AccessTime: now,
		UID: uint32(owner.User), GID: uint32(ptr.Deref(owner.Group, owner.User)),
	}
	file := root
	file.Name, file.Type, file.Mode, file.Size, file.Content = sampleName, repo.NodeFile, 0o644, uint64(len(s)), []repo.ID{blob}
	if root.Subtree, err = writer.SaveTree(ctx, repo.Tree{file}); err != nil {
		return root, err
	}
	return root, writer.Flush(ctx)
}

// compare fails unless a volume's copy has the sample.
func (s sample) compare(ctx context.Context, r *repo.Repository, root repo.Node) error {
	tree, err := r.LoadTree(ctx, root.Subtree)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(tree, func(n repo.Node) bool { return n.Name == sampleName })
	if i < 0 {
		return fmt.Errorf("the file %s was written, and is gone", sampleName)
	}
	var read []byte
	for _, id := range tree[i].Content {
		blob, err := r.Load(ctx, repo.DataBlob, id)
		if err != nil {
			return err
		}
		read = append(read, blob...)
	}
	if !bytes.Equal(read, s) {
		return fmt.Errorf("the file %s does not read as it was written", sampleName)
	}
	return nil
}
