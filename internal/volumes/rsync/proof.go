package rsync

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	batchFiles = 1000
	batchBytes = 1 << 30
	// clockSlack covers file systems whose ctime ticks in whole seconds.
	clockSlack = 2 * time.Second
)

// A proof is files whose content is yet to be compared, while the source's side of them is being read.
type proof []*batch

// A batch is the files of one request.
type batch struct {
	files []file
	read  chan struct{} // closed once ours and err are set
	ours  []checksum
	err   error
}

func (b *batch) paths() []string {
	paths := make([]string, len(b.files))
	for i, f := range b.files {
		paths[i] = f.path
	}
	return paths
}

// beginProof reads the source's side of the files in the background, until ctx
// ends. A file that changes after that gets another stamp, which voids its checksum.
func (p *pass) beginProof(ctx context.Context, files []file) (batches proof) {
	files = onlyRegular(files)
	for len(files) > 0 {
		n := 0
		for size := int64(0); n < min(len(files), batchFiles) && size < batchBytes; n++ {
			size += files[n].size
		}
		batches, files = append(batches, &batch{files: files[:n], read: make(chan struct{})}), files[n:]
	}
	go func() {
		for _, b := range batches {
			if b.err = ctx.Err(); b.err == nil {
				b.ours, b.err = checksums(ctx, p.config.Dir, b.paths())
			}
			close(b.read)
		}
	}()
	return batches
}

// onlyRegular makes no copy of a survey's files, which may be millions.
func onlyRegular(files []file) []file {
	other := func(f file) bool { return !f.regular }
	if !slices.ContainsFunc(files, other) {
		return files
	}
	return slices.DeleteFunc(slices.Clone(files), other)
}

// prove has the destination read its side, and returns the states that differ.
func (p *pass) prove(ctx context.Context, batches proof) (map[stamp]bool, error) {
	mismatched := map[stamp]bool{}
	trustedBefore := p.started.Add(-clockSlack).UnixNano()
	for _, b := range batches {
		answer, err := p.remote.call(ctx, "checksum", b.paths(), nil)
		if err != nil {
			return nil, err
		}
		theirs := answer.Checksums
		if len(theirs) != len(b.files) {
			return nil, fmt.Errorf("the destination sent %d checksums for %d files", len(theirs), len(b.files))
		}
		if <-b.read; b.err != nil {
			return nil, fmt.Errorf("at the source, cannot read %w", b.err)
		}
		p.result.Checksummed += int64(len(b.files))
		for i, f := range b.files {
			switch b.ours[i] {
			case checksum{}: // It vanished, as the next survey will show.
			case theirs[i]:
				p.proven[f.stamp] = f.changed < trustedBefore
			default:
				delete(p.proven, f.stamp)
				mismatched[f.stamp] = true
			}
		}
	}
	return mismatched, nil
}
