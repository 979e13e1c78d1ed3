package mover

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"

	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/volumes/session"
)

// RestoreJob describes the restore of one volume.
type RestoreJob struct {
	Volume Volume
	// Root is the Root of the backup's Result.
	Root repo.Node

	Repo *repo.Repository
	// Trusted hands the repository's key and credentials to the mover, which
	// then reads from the store itself.
	Trusted bool
	// FSGroups are the groups to which a kubelet may have given the volume's
	// files, which a comparison overlooks.
	FSGroups []int64
	// Progress, if set, is called from one goroutine at a time.
	Progress func(Totals)
}

// Restore replaces everything in a volume with job.Root, and returns once that
// is on disk. What is damaged in the repository is left out and named in the
// Result's Failures.
func Restore(ctx context.Context, mover session.Dialer, job RestoreJob) (Result, error) {
	if job.Trusted {
		return restoreTrusted(ctx, mover, job)
	}
	f := &feeder{job: job, firstLinks: map[linkKey]string{}}
	written, err := opRestore.Run(ctx, mover, job.Volume, session.Exchange{Send: f.feed})
	if err != nil {
		return Result{}, err
	}
	result := Result{Totals: written.Totals, Ownership: written.Ownership, Gaps: written.Gaps, Failures: written.Failures}
	result.Failures.merge(f.damage.Problems)
	if !f.walked || result.Failures.Count == 0 && result.Totals != f.totals {
		return Result{}, fmt.Errorf("the mover reported success after %d files and %d bytes, which is not the whole backup",
			result.Files, result.Bytes)
	}
	return result, nil
}

type compareRequest struct {
	Volume   Volume  `json:"volume"`
	FSGroups []int64 `json:"fsGroups,omitempty"`
}

// Compare returns the first way in which a volume differs from job.Root, or "".
// It changes nothing. It overlooks times, what a kubelet changes for an fsGroup,
// and what a restore by the same mover could not set.
func Compare(ctx context.Context, mover session.Dialer, job RestoreJob) (string, error) {
	f := &feeder{job: job, hashesOnly: true, linkGroups: map[linkKey]uint64{}}
	req := compareRequest{Volume: job.Volume, FSGroups: job.FSGroups}
	difference, err := opCompare.Run(ctx, mover, req, session.Exchange{Send: f.feed})
	if err == nil && f.damage.Count > 0 {
		err = errors.New(f.damage.First[0])
	}
	return difference, err
}

// Probe names something that a volume holds, or returns "" if it is empty.
func Probe(ctx context.Context, mover session.Dialer, volume Volume) (string, error) {
	return opProbe.Run(ctx, mover, volume, session.Exchange{})
}

// Capacity returns the size in bytes of the file system or block device that a
// volume is on, or 0 if that is unknown.
func Capacity(ctx context.Context, mover session.Dialer, volume Volume) (int64, error) {
	return opCapacity.Run(ctx, mover, volume, session.Exchange{})
}

// feeder sends a volume's tree with its chunks. The mover asks for nothing, so
// it can be served nothing else.
type feeder struct {
	job RestoreJob
	// hashesOnly sends references for chunks, and every link as a file whose
	// inode is its number in linkGroups.
	hashesOnly bool
	linkGroups map[linkKey]uint64

	send   session.Sender
	submit func(task) error
	next   *loadTask

	firstLinks map[linkKey]string
	totals     Totals
	damage     problemLog
	depth      int
	walked     bool
}

// linkKey includes the content, since a live volume may have reused an inode
// while it was being backed up.
type linkKey struct {
	inode, device uint64
	content       repo.ID
}

func (f *feeder) feed(ctx context.Context, send session.Sender) error {
	f.send, f.next = send, &loadTask{feeder: f}
	return pipeline(ctx, func(ctx context.Context, submit func(task) error) error {
		f.submit = submit
		// The mover empties the volume at the first record, so a tree that cannot be read sends none.
		tree, err := f.job.Repo.LoadTree(ctx, f.job.Root.Subtree)
		if err != nil {
			return fmt.Errorf("read the volume's listing: %w", err)
		}
		if f.job.Volume.Block && (len(tree) != 1 || tree[0].Name != BlockImage || tree[0].Type != repo.NodeFile) {
			return fmt.Errorf("the backup holds files, not a %s, so it cannot fill a raw block volume; "+
				"restore it to a claim with volumeMode Filesystem", BlockImage)
		}
		root := f.job.Root
		root.Type = repo.NodeDir
		if err := f.directory(ctx, &root, ".", tree); err != nil {
			return err
		}
		f.walked = true
		return f.flush()
	})
}

func (f *feeder) directory(ctx context.Context, dir *repo.Node, dirPath string, tree repo.Tree) error {
	if err := f.add(step{record: record{kind: recordEntry, node: dir}}); err != nil {
		return err
	}
	f.depth++
	defer func() { f.depth-- }()
	if f.depth > MaxDepth && len(tree) > 0 {
		f.damage.note(dirPath, tooDeep, nil)
		tree = nil
	}
	for i := range tree {
		if err := f.entry(ctx, &tree[i], dirPath); err != nil {
			return err
		}
	}
	return f.add(step{record: record{kind: recordClose}})
}

func (f *feeder) entry(ctx context.Context, n *repo.Node, dirPath string) error {
	if n.Type == repo.NodeDir {
		tree, err := f.job.Repo.LoadTree(ctx, n.Subtree)
		if errors.Is(err, repo.ErrDamaged) {
			f.damage.note(path.Join(dirPath, n.Name), "is damaged in the repository", err)
			return nil
		} else if err != nil {
			return fmt.Errorf("read the listing of %q: %w", path.Join(dirPath, n.Name), err)
		}
		return f.directory(ctx, n, path.Join(dirPath, n.Name), tree)
	}
	if f.hashesOnly {
		n.Inode = f.linkGroup(n)
	} else if first, ok := f.earlierLink(n, dirPath); ok {
		if n.Type == repo.NodeFile {
			f.totals.Files++
			f.totals.Bytes += int64(n.Size)
		}
		return f.add(step{record: record{kind: recordLink, node: &repo.Node{Name: n.Name, LinkTarget: first}}})
	}
	if err := f.add(step{record: record{kind: recordEntry, node: n}}); err != nil || n.Type != repo.NodeFile {
		return err
	}
	return f.content(ctx, n, dirPath)
}

func linkKeyOf(n *repo.Node) linkKey {
	content := binary.AppendUvarint([]byte(string(n.Type)+n.LinkTarget), n.Device)
	for _, id := range n.Content {
		content = append(content, id[:]...)
	}
	return linkKey{n.Inode, n.DeviceID, repo.Hash(content)}
}

func (f *feeder) earlierLink(n *repo.Node, dirPath string) (first string, ok bool) {
	if n.Links < 2 {
		return "", false
	}
	key := linkKeyOf(n)
	if first, ok = f.firstLinks[key]; !ok {
		f.firstLinks[key] = path.Join(dirPath, n.Name)
	}
	return first, ok
}

// linkGroup gives the same number to the entries that a restore would link, and 0 to one without links.
func (f *feeder) linkGroup(n *repo.Node) uint64 {
	if n.Links < 2 {
		return 0
	}
	key := linkKeyOf(n)
	if f.linkGroups[key] == 0 {
		f.linkGroups[key] = uint64(len(f.linkGroups)) + 1
	}
	return f.linkGroups[key]
}

func (f *feeder) content(ctx context.Context, n *repo.Node, dirPath string) error {
	file := &fedFile{dir: dirPath, name: n.Name}
	for _, id := range n.Content {
		size, err := f.job.Repo.FindSize(ctx, repo.DataBlob, id)
		if err != nil {
			return err
		}
		f.totals.Bytes += int64(size)
		s := step{record{kind: recordChunk, chunk: repo.Chunk{ID: id, Size: size}}, file}
		if zero, ok := zeroID(size); ok && id == zero {
			s.record = record{kind: recordZeros, length: int64(size)}
		} else if f.hashesOnly {
			s.kind = recordRef
		}
		if err := f.add(s); err != nil {
			return err
		}
	}
	f.totals.Files++
	return f.add(step{record: record{kind: recordClose}})
}

func (f *feeder) add(s step) error {
	t := f.next
	if s.kind != recordClose && (t.bytes >= loadBytes || len(t.steps) >= loadRecords) {
		if err := f.flush(); err != nil {
			return err
		}
		t = f.next
	}
	if last := len(t.steps) - 1; s.kind == recordZeros && last >= 0 && t.steps[last].kind == recordZeros {
		t.steps[last].length += s.length
		return nil
	}
	t.steps = append(t.steps, s)
	t.bytes += s.chunk.Size
	return nil
}

func (f *feeder) flush() error {
	t := f.next
	t.upTo, f.next = f.totals, &loadTask{feeder: f}
	return f.submit(t)
}
