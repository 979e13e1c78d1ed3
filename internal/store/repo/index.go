package repo

import (
	"cmp"
	"slices"
	"sync"
)

// index says in which packs each blob is. It takes about 60 bytes for a blob,
// none of them pointers for the garbage collector to follow.
type index struct {
	mu      sync.RWMutex
	packs   []packState
	numbers map[ID]uint32 // positions in packs
	tables  [blobTypes]blobTable
	// repeated is set once a listed pack is listed again.
	repeated bool
	// damage decides between the copies of a blob.
	damage *damageLog
}

type packState struct {
	id ID
	// size is what the file's size must be, given its blobs.
	size int64
	// listed is set once a stored index file names the pack.
	listed bool
	// lost is set if the file is known to be cut short or, with missing, gone.
	lost, missing bool
}

// location is one copy of a blob.
type location struct {
	packedBlob
	pack ID
	lost bool
}

func (x *index) reset() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.packs, x.numbers, x.tables, x.repeated = nil, nil, [blobTypes]blobTable{}, false
}

// add records a pack. Index files may overlap, so it may come more than once.
func (x *index) add(pack packListing, listed bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	number, known := x.numbers[pack.ID]
	if !known {
		if x.numbers == nil {
			x.numbers = map[ID]uint32{}
		}
		number = uint32(len(x.packs))
		x.numbers[pack.ID] = number
		x.packs = append(x.packs, packState{id: pack.ID, size: packOverhead})
	}
	state := &x.packs[number]
	x.repeated = x.repeated || state.listed && listed
	state.listed = state.listed || listed
	for _, b := range pack.Blobs {
		table := &x.tables[b.Type]
		if !known || !table.holds(b.ID, number, b.Offset) {
			table.add(blobEntry{id: b.ID, pack: number, offset: b.Offset, length: b.Length, plainLength: b.PlainLength})
			state.size += b.footprint()
		}
	}
}

// update changes the state of a pack, if it is known.
func (x *index) update(pack ID, change func(*packState)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if number, ok := x.numbers[pack]; ok {
		change(&x.packs[number])
	}
}

func (x *index) isMissing(pack ID) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	number, ok := x.numbers[pack]
	return ok && x.packs[number].missing
}

func (x *index) packStates() []packState {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Clone(x.packs)
}

func (x *index) locationOf(t BlobType, e *blobEntry) location {
	pack := &x.packs[e.pack]
	return location{packedBlob{e.id, t, e.offset, e.length, e.plainLength}, pack.id, pack.lost}
}

// find returns a copy of the blob: one that is lost or damaged only if there is no other.
func (x *index) find(t BlobType, id ID) (loc location, found bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for e := range x.tables[t].matches(id) {
		candidate := x.locationOf(t, e)
		if x.isSound(candidate) {
			return candidate, true
		}
		if !found || loc.lost {
			loc, found = candidate, true
		}
	}
	return loc, found
}

func (x *index) has(t BlobType, id ID) bool {
	loc, found := x.find(t, id)
	return found && !loc.lost
}

// isSound reports whether nothing is known against a copy.
func (x *index) isSound(loc location) bool { return !loc.lost && !x.damage.has(loc.pack, loc.ID) }

// hasUsable reports whether a new backup may refer to the blob, and need not store it.
func (x *index) hasUsable(t BlobType, id ID) bool {
	loc, found := x.find(t, id)
	return found && x.isSound(loc)
}

// counts returns how many entries there are. Entries are numbered as they are added.
func (x *index) counts() (counts [blobTypes]uint32) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for t := range counts {
		counts[t] = x.tables[t].count
	}
	return counts
}

// entryBelow returns the number of an entry of the blob, if one is below limit.
func (x *index) entryBelow(t BlobType, id ID, limit uint32) (uint32, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for n := range x.tables[t].numbers(id) {
		if n < limit {
			return n, true
		}
	}
	return 0, false
}

// idAt returns the blob of an entry, or zero.
func (x *index) idAt(t BlobType, n uint32) ID {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if n >= x.tables[t].count {
		return ID{}
	}
	return x.tables[t].at(n).id
}

// isListed reports whether a stored index file has the blob.
func (x *index) isListed(t BlobType, id ID) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for e := range x.tables[t].matches(id) {
		if x.packs[e.pack].listed {
			return true
		}
	}
	return false
}

// overlaps reports whether some pack is in several index files.
func (x *index) overlaps() bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.repeated
}

// copies returns every copy of a blob, the sound ones first.
func (x *index) copies(t BlobType, id ID) []location {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var copies []location
	for e := range x.tables[t].matches(id) {
		if loc := x.locationOf(t, e); x.isSound(loc) {
			copies = slices.Insert(copies, 0, loc)
		} else {
			copies = append(copies, loc)
		}
	}
	return copies
}

// listings returns the content of the packs that match, with blobs in pack order.
func (x *index) listings(match func(packState) bool) []packListing {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var listings []packListing
	positions := map[uint32]int{}
	for number, pack := range x.packs {
		if match(pack) {
			positions[uint32(number)] = len(listings)
			listings = append(listings, packListing{ID: pack.id})
		}
	}
	if len(listings) == 0 {
		return nil
	}
	for t := range BlobType(blobTypes) {
		for n := range x.tables[t].count {
			e := x.tables[t].at(n)
			if i, ok := positions[e.pack]; ok {
				listings[i].Blobs = append(listings[i].Blobs, x.locationOf(t, e).packedBlob)
			}
		}
	}
	for _, l := range listings {
		slices.SortFunc(l.Blobs, func(a, b packedBlob) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	return listings
}
