package repo

import (
	"hash/maphash"
	"iter"
)

// blobTable is a chained hash table whose entries lie in pages, so that growing
// it never copies them. An ID may occur several times.
type blobTable struct {
	buckets []uint32 // an entry's number plus one, or zero
	pages   []*[pageEntries]blobEntry
	count   uint32
}

type blobEntry struct {
	id                                ID
	pack, offset, length, plainLength uint32
	next                              uint32 // like a bucket
}

const pageEntries = 1024

// A mover chooses its chunks, and must not be able to choose their buckets.
var bucketSeed = maphash.MakeSeed()

func (t *blobTable) at(n uint32) *blobEntry { return &t.pages[n/pageEntries][n%pageEntries] }

func (t *blobTable) bucket(id ID) *uint32 {
	return &t.buckets[maphash.Comparable(bucketSeed, id)&uint64(len(t.buckets)-1)]
}

func (t *blobTable) link(n uint32) {
	e := t.at(n)
	head := t.bucket(e.id)
	e.next, *head = *head, n+1
}

func (t *blobTable) add(e blobEntry) {
	if int(t.count) == len(t.buckets) {
		t.buckets = make([]uint32, max(pageEntries, 2*len(t.buckets)))
		for n := range t.count {
			t.link(n)
		}
	}
	if t.count%pageEntries == 0 {
		t.pages = append(t.pages, new([pageEntries]blobEntry))
	}
	*t.at(t.count) = e
	t.link(t.count)
	t.count++
}

func (t *blobTable) numbers(id ID) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		if t.count == 0 {
			return
		}
		for n := *t.bucket(id); n != 0; n = t.at(n - 1).next {
			if t.at(n-1).id == id && !yield(n-1) {
				return
			}
		}
	}
}

func (t *blobTable) matches(id ID) iter.Seq[*blobEntry] {
	return func(yield func(*blobEntry) bool) {
		for n := range t.numbers(id) {
			if !yield(t.at(n)) {
				return
			}
		}
	}
}

func (t *blobTable) holds(id ID, pack, offset uint32) bool {
	for e := range t.matches(id) {
		if e.pack == pack && e.offset == offset {
			return true
		}
	}
	return false
}
