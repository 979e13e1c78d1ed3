package claims

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/volumes/mover"
)

const (
	mebibyte = 1 << 20
	// fileOverhead is an inode and the unused end of a file's last block.
	fileOverhead = 4 << 10
	// journalSize is what even the smallest file system keeps for itself.
	journalSize = 16 * mebibyte
)

// sizing is what is known of the room that a claim's data needs.
type sizing struct {
	// request is what the claim asks for, and capacity what its old volume had, or 0.
	request, capacity int64
	bytes, files      int64
	block             bool
	// sameClass says that the new volume's class has the old one's name, and sameCluster that it is that very class.
	sameClass, sameCluster bool
}

// size returns what a new claim must ask for. It stays as it was wherever it
// can, since a manifest with a smaller request cannot be applied over it.
func (s sizing) size() int64 {
	used := s.bytes + s.files*fileOverhead
	roomy := (used + used/4 + journalSize + mebibyte - 1) / mebibyte * mebibyte
	switch {
	case s.block:
		return max(s.request, s.bytes)
	case roomy <= s.request:
		return s.request
	case s.capacity > s.request && s.bytes <= s.capacity:
		// A share on a file server may report all of that server.
		return min(s.capacity, 2*roomy)
	case s.sameClass && (s.sameCluster || s.bytes <= s.request), used+used/8 <= s.request:
		return s.request // The data has fitted such a volume before, or surely will.
	}
	return roomy
}

func quantityAt(claim *object.Object, path string) *resource.Quantity {
	size, _ := resource.ParseQuantity(claim.Get(path).String()) // The server judges a bad one.
	return &size
}

func sizeOf(claim *object.Object) *resource.Quantity {
	return quantityAt(claim, "spec.resources.requests.storage")
}

func capacityOf(claim *object.Object) int64 {
	return quantityAt(claim, "status.capacity.storage").Value()
}

func inMebibytes(bytes int64) string { return fmt.Sprintf("%dMi", (bytes+mebibyte-1)/mebibyte) }

// Footprint returns the bytes that a claim's data takes, which for sparse files are fewer than their lengths.
func Footprint(ctx context.Context, from *archive.Reader, c *Claim) int64 {
	if !c.Data.Record.Block {
		if root, err := from.VolumeRoot(ctx, c.Source.Key); err == nil {
			// Damage is for the verification and the mover to name.
			if bytes, err := mover.Footprint(ctx, from.Repository(), root); err == nil {
				return bytes
			}
		}
	}
	return c.Data.Record.Bytes
}

// requestFor returns the size to ask for in place of the backed-up claim's, or nil.
func (b Binding) requestFor(c *Claim, class string) *resource.Quantity {
	asked := sizeOf(c.Object)
	size := asked
	// A size that the user has patched in stands.
	if c.Data != nil && (c.Live == nil || c.needsAnotherVolume(class)) && asked.Cmp(*sizeOf(c.Source)) == 0 {
		record := c.Data.Record
		s := sizing{
			request: asked.Value(), capacity: capacityOf(c.Source), bytes: record.Bytes, files: record.Files, block: record.Block,
			sameClass: class == rewrite.ClassOf(c.Source), sameCluster: b.Draft.SameCluster,
		}
		if s.size() > s.request {
			s.bytes = b.Footprint(c)
		}
		if s.size() > s.request {
			size = resource.NewQuantity(s.size(), resource.BinarySI)
			c.Note = fmt.Sprintf("asks for %s in place of %s, to hold its data", size, asked)
		}
	}
	if c.Live != nil && sizeOf(c.Live).Cmp(*size) > 0 {
		size = sizeOf(c.Live) // A volume cannot shrink.
	}
	if size == asked {
		return nil
	}
	return size
}

// checkFit refuses to fill a volume that is too small, before anything is changed.
func (c *Claim) checkFit(f facts) (report.Findings, error) {
	s, room, promised := f.step, f.compared.Room, sizeOf(c.Object).Value()
	if s.Live != nil && s.Action != report.Replace {
		if s.Action == report.Update && s.Proposed != nil && promised > sizeOf(s.Live).Value() {
			room = 0 // The plan expands it.
		} else {
			promised = max(sizeOf(s.Live).Value(), capacityOf(s.Live))
		}
	}
	if stored := c.Data.Record.Bytes; stored <= room || room == 0 && stored <= promised {
		return nil, nil
	}
	bytes := f.footprint()
	const remedy = "expand the claim, or restore into another namespace"
	switch {
	case room > 0 && bytes > room:
		return nil, fmt.Errorf("the volume of %s has room for %s, and its data takes %s; %s",
			c.Key.Short(), inMebibytes(room), inMebibytes(bytes), remedy)
	case room > 0, bytes <= promised, bytes > capacityOf(c.Source): // In the last case, the old class enforced no size.
		return nil, nil
	}
	tooSmall := report.ClaimTooSmall.On(c.Key, "%s has a size of %s, and its data takes %s",
		c.Key.Short(), inMebibytes(promised), inMebibytes(bytes)).Remedyf(remedy)
	if f.allows(report.ClaimTooSmall, c.Key) {
		return report.Findings{tooSmall}, nil
	}
	return nil, report.Errorf("%s; if its class enforces no size, give %s", tooSmall, report.Setting("allow").To(string(tooSmall.Code)))
}
