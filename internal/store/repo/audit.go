package repo

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"

	"davit.dev/davit/internal/store/backend"
)

// An audit reads a hundredth of the old data, within these bounds.
const (
	auditShare = 100
	leastAudit = 32 << 20
	mostAudit  = 256 << 20
	// requestCost stands for a request's delay, and so bounds their number.
	requestCost = 64 << 10
)

// reliance is the blobs that a writer's trees refer to, and that were stored before it began.
type reliance struct {
	index *index

	mu sync.Mutex
	// old counts the index's entries at the beginning, and entries has a bit for each.
	old     [blobTypes]uint32
	entries [blobTypes][]uint64
	// known are the trees whose content is counted. foreign are those that they
	// refer to and another process saved, such as a trusted mover.
	known, foreign idSet
}

func newReliance(x *index) *reliance {
	r := &reliance{index: x, old: x.counts(), known: idSet{}, foreign: idSet{}}
	for t, count := range r.old {
		r.entries[t] = make([]uint64, count/64+1)
	}
	return r
}

func (r *reliance) addTree(id ID, tree Tree) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.known.add(id)
	r.add(TreeBlob, id)
	for i := range tree {
		if tree[i].Type == NodeDir && !r.known.has(tree[i].Subtree) {
			r.foreign.add(tree[i].Subtree)
		}
		for _, blob := range tree[i].Content {
			r.add(DataBlob, blob)
		}
	}
}

func (r *reliance) add(t BlobType, id ID) {
	if n, found := r.index.entryBelow(t, id, r.old[t]); found {
		r.entries[t][n/64] |= 1 << (n % 64)
	}
}

// each visits the copy of each blob that a reader would take.
func (r *reliance) each(visit func(location)) {
	for t := range BlobType(blobTypes) {
		for i, word := range r.entries[t] {
			for ; word != 0; word &= word - 1 {
				if loc, found := r.index.find(t, r.index.idAt(t, uint32(i*64+bits.TrailingZeros64(word)))); found {
					visit(loc)
				}
			}
		}
	}
}

// Audit flushes, and reads a bounded share of the old data that the writer's
// trees refer to, least recently checked first. It must not run beside SaveTree.
//
// Applications rely on different parts of a pack, so each has a record of its
// own. app names this one, and others those whose records are still wanted.
//
// The error matches ErrDamaged if the trees refer to a blob that is known to be
// lost, whoever found that. Saving the same data once more mends it.
func (w *Writer) Audit(ctx context.Context, app string, others []string, progress Progress) error {
	r := w.repo
	if err := w.Flush(ctx); err != nil {
		return err
	}
	var lost error
	foreign := slices.Collect(maps.Keys(w.relied.foreign))
	err := r.walkTrees(ctx, foreign, maps.Clone(w.relied.known), func(id ID, tree Tree, damage error) error {
		lost = cmp.Or(lost, damage)
		w.relied.addTree(id, tree)
		return nil
	})
	// A check may have found something since the writer began.
	err = cmp.Or(err, r.loadDamage(ctx))
	spans := map[ID]span{}
	w.relied.each(func(loc location) { spans[loc.pack] = spans[loc.pack].with(loc.packedBlob) })
	if err == nil {
		err = w.readShare(ctx, app, others, spans, progress)
	}
	w.relied.each(func(loc location) {
		if lost == nil && (loc.lost || r.damage.has(loc.pack, loc.ID)) {
			lost = Damage{fileOf(backend.Pack, loc.pack), errors.New("it has lost blob " + loc.ID.Short())}
		}
	})
	return cmp.Or(lost, err)
}

func (w *Writer) readShare(ctx context.Context, app string, others []string, spans map[ID]span, progress Progress) error {
	if totalCost(spans) <= leastAudit { // Where all is read each time, there is nothing to remember.
		due, _ := chooseAudit(spans, nil)
		return w.readRelied(ctx, due, progress)
	}
	log := w.repo.loadAuditLog(ctx)
	due, order := chooseAudit(spans, log.queues[app].Packs)
	if err := w.readRelied(ctx, due, progress); err != nil {
		return err
	}
	log.advance(app, order, others)
	w.repo.saveAuditLog(ctx, log)
	return nil
}

// readRelied leaves what it finds in the damage log.
func (w *Writer) readRelied(ctx context.Context, packs idSet, progress Progress) error {
	var ids [blobTypes][]ID
	var done, total int64
	w.relied.each(func(loc location) {
		if packs.has(loc.pack) {
			ids[loc.Type], total = append(ids[loc.Type], loc.ID), total+int64(loc.size())
		}
	})
	for t := range BlobType(blobTypes) {
		err := w.repo.LoadMany(ctx, t, ids[t], func(_ ID, data []byte, _ error) error {
			done += int64(len(data))
			progress.report(done, total)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// span is the part of a pack that holds the wanted blobs.
type span struct{ start, end int64 }

func (s span) with(b packedBlob) span {
	if s == (span{}) {
		return span{int64(b.Offset), b.end()}
	}
	return span{min(s.start, int64(b.Offset)), max(s.end, b.end())}
}

func (s span) cost() int64 { return s.end - s.start + requestCost }

func totalCost(spans map[ID]span) (total int64) {
	for _, s := range spans {
		total += s.cost()
	}
	return total
}

// chooseAudit takes packs from the head of a queue that has the least recently
// checked first, and returns the queue with those at its end.
//
// A pack that the queue lacks was just written or repacked, and that counts as
// its first check. Otherwise an application with much new data would never have
// its old data read. Among such packs chance picks, so that all get their turn
// even where no queue can be stored.
func chooseAudit(spans map[ID]span, queue packQueue) (due idSet, next packQueue) {
	position := map[packPrefix]int{}
	for i, prefix := range queue {
		position[prefix] = i - len(queue) // before the zero of those that it lacks
	}
	packs := slices.Collect(maps.Keys(spans))
	rand.Shuffle(len(packs), func(i, j int) { packs[i], packs[j] = packs[j], packs[i] })
	slices.SortStableFunc(packs, func(a, b ID) int { return cmp.Compare(position[prefixOf(a)], position[prefixOf(b)]) })

	due = idSet{}
	for budget := min(max(totalCost(spans)/auditShare, leastAudit), mostAudit); budget > 0 && len(due) < len(packs); {
		pack := packs[len(due)]
		due.add(pack)
		budget -= spans[pack].cost()
	}
	for _, pack := range slices.Concat(packs[len(due):], packs[:len(due)]) {
		next = append(next, prefixOf(pack))
	}
	return due, next
}
