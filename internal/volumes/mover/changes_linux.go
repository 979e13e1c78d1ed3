package mover

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/volumes/session"
)

const (
	// markedEntries bounds a Mark. Any change to an entry beyond them counts as a rewrite.
	markedEntries = 2048
	// headsWithin spares the reading of files that are unlikely to be written next.
	headsWithin = 10 * time.Minute
)

func takeMark(ctx context.Context, _ *session.Peer, volume Volume) (Mark, error) {
	mark := Mark{Recent: map[uint64]markedEntry{}}
	var newest time.Time
	err := newWalker().walk(ctx, volume.Path, func(dir *directory, n *repo.Node) {
		if n.Type != repo.NodeDir && !nameIn(volume, dir.path(n.Name)).isLog() {
			mark.Files++
		}
		if n.ChangeTime.After(newest) {
			newest = n.ChangeTime
		}
		exposeMappedWrites(dir, n)
		if n.ChangeTime.UnixNano() <= mark.Cutoff {
			return
		}
		entry := markedEntry{Size: n.Size, Modified: n.ModTime.UnixNano(), Changed: n.ChangeTime.UnixNano()}
		if time.Since(n.ChangeTime) < headsWithin {
			withFile(dir, n, func(fd int) { entry.Head = headOf(fd, n.Size) })
		}
		if mark.Recent[n.Inode] = entry; len(mark.Recent) == 2*markedEntries {
			mark.dropOldest()
		}
	})
	awaitTick(newest)
	return mark, err
}

func (m *Mark) dropOldest() {
	byAge := slices.SortedFunc(maps.Values(m.Recent), func(a, b markedEntry) int { return cmp.Compare(b.Changed, a.Changed) })
	m.Cutoff = byAge[markedEntries].Changed
	maps.DeleteFunc(m.Recent, func(_ uint64, e markedEntry) bool { return e.Changed <= m.Cutoff })
}

func findChange(ctx context.Context, _ *session.Peer, req changeRequest) (most Change, err error) {
	missing := req.Mark.Files
	arrivals := false
	stirred := map[uint64]string{} // folders that changed, and not for a log
	err = newWalker().walk(ctx, req.Volume.Path, func(dir *directory, n *repo.Node) {
		before, marked := req.Mark.Recent[n.Inode]
		changed := n.ChangeTime.UnixNano() > req.Mark.Cutoff && n.ChangeTime.UnixNano() != before.Changed
		if n.Type == repo.NodeDir {
			if changed && dir == nil {
				stirred[0] = "."
			} else if changed {
				stirred[placeOf(dir, n.Name)] = dir.path(n.Name)
			}
			return
		}
		name := nameIn(req.Volume, dir.path(n.Name))
		log := name.isLog()
		if !log && (marked || !changed) {
			missing--
		}
		switch {
		case !changed:
		case log && holdsText(dir, n):
			delete(stirred, dir.place)
			most.note(Added, problemLine(dir.path(n.Name), "grew"))
		case !marked: // One that is named like a log is not in the count, and so may be old.
			arrivals = true
			most.note(name.growth(log), problemLine(dir.path(n.Name), "was added or written"))
		case before.grewInto(dir, n) && !name.grewByPages(before.Size, n.Size):
			arrivals = true
			most.note(name.growth(n.Size > before.Size), problemLine(dir.path(n.Name), "grew"))
		default:
			most.note(Rewritten, problemLine(dir.path(n.Name), rewritten))
		}
	})
	if missing > 0 {
		most.note(Rewritten, "files were rewritten, replaced or removed")
	}
	for _, folder := range slices.Sorted(maps.Values(stirred)) {
		// Uploads pass through folders on their way. So does a journal that is made for each transaction, but nothing arrives.
		most.note(nameIn(req.Volume, folder).growth(!arrivals), problemLine(folder, "had entries come and go"))
	}
	return most, err
}

// grewInto also takes a file that only has a new name.
func (e markedEntry) grewInto(dir *directory, n *repo.Node) bool {
	if n.Size <= e.Size {
		return n.Size == e.Size && n.ModTime.UnixNano() == e.Modified
	}
	var head uint32
	withFile(dir, n, func(fd int) { head = headOf(fd, e.Size) })
	return head == e.Head
}

// findWritten goes by modification times, since a snapshot that is made by copying keeps no others.
func findWritten(ctx context.Context, _ *session.Peer, req writtenRequest) (found Change, err error) {
	err = newWalker().walk(ctx, req.Volume.Path, func(dir *directory, n *repo.Node) {
		written := n.Type == repo.NodeFile && n.ModTime.After(req.Since.Add(-tickOf(n.ModTime))) && time.Until(n.ModTime) < time.Minute
		if found.Kind == Still && written && (!nameIn(req.Volume, dir.path(n.Name)).isLog() || !holdsText(dir, n)) {
			found = Change{Rewritten, problemLine(dir.path(n.Name), "was written")}
		}
	})
	return found, err
}

func holdsText(dir *directory, n *repo.Node) bool {
	text := n.Size == 0
	withFile(dir, n, func(fd int) {
		var head [textHead]byte
		length, err := readAt(fd, head[:min(n.Size, uint64(len(head)))], 0)
		text = err == nil && isText(head[:length])
	})
	return text
}
