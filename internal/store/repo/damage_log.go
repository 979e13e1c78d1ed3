package repo

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"davit.dev/davit/internal/store/backend"
)

// damageVersion is the version of the records in the damage folder.
const damageVersion = 1

// damageRecord is a file of the damage folder, which restic does not look at.
// What is known is the union of all of them.
type damageRecord struct {
	Version int       `json:"version"`
	Copies  []copyRef `json:"copies"`
}

// copyRef is one stored copy of a blob. Without a Blob it is a whole pack.
type copyRef struct {
	Pack ID `json:"pack"`
	Blob ID `json:"blob,omitzero"`
}

// damageLog is the copies that were read and found damaged. A writer does not
// rely on them, and a reader tries them last. It is only advice: a wrong entry
// costs one more copy of a blob, and goes once that copy is read and is sound.
type damageLog struct {
	mu     sync.RWMutex // guards the two fields below
	copies map[copyRef]bool
	// changed is set while the store lacks something of copies.
	changed bool

	syncing sync.Mutex // serialises loads and saves, and guards the fields below
	// files are the records whose content is in copies.
	files idSet
	// failure is why the last save failed. None is tried until the next load.
	failure error
}

func newDamageLog() *damageLog { return &damageLog{copies: map[copyRef]bool{}, files: idSet{}} }

func (l *damageLog) has(pack, blob ID) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.copies) > 0 && (l.copies[copyRef{pack, blob}] || l.copies[copyRef{Pack: pack}])
}

// note records how reading a copy ended. A failure of the store says nothing about it.
func (l *damageLog) note(pack, blob ID, err error) {
	switch {
	case err == nil && l.has(pack, blob):
		l.set(false, copyRef{pack, blob}, copyRef{Pack: pack})
	case !errors.Is(err, ErrDamaged):
	case errors.Is(err, fs.ErrNotExist):
		l.set(true, copyRef{Pack: pack})
	default:
		l.set(true, copyRef{pack, blob})
	}
}

func (l *damageLog) set(damaged bool, refs ...copyRef) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, ref := range refs {
		l.changed = l.changed || l.copies[ref] != damaged
		if damaged {
			l.copies[ref] = true
		} else {
			delete(l.copies, ref)
		}
	}
}

// packs returns the packs that have a damaged copy.
func (l *damageLog) packs() idSet {
	l.mu.RLock()
	defer l.mu.RUnlock()
	packs := idSet{}
	for ref := range l.copies {
		packs.add(ref.Pack)
	}
	return packs
}

// keepOnly forgets the damage in all other packs.
func (l *damageLog) keepOnly(packs idSet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := len(l.copies)
	maps.DeleteFunc(l.copies, func(ref copyRef, _ bool) bool { return !packs.has(ref.Pack) })
	l.changed = l.changed || len(l.copies) < before
}

// loadDamage reads the records that are new since the last call.
func (r *Repository) loadDamage(ctx context.Context) error {
	l := r.damage
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.failure = nil
	merged := func(f storedFile) bool { return l.files.has(f.id) }
	err := visitReplaceable(ctx, r, backend.Damage, merged, func(f storedFile, record damageRecord, _ bool) {
		if record.Version <= damageVersion { // an unreadable one is empty, and goes with the next save
			l.merge(f.id, record)
		}
	})
	if errors.Is(err, fs.ErrPermission) { // rights may name the format's own folders alone
		return nil
	}
	return err
}

func (l *damageLog) merge(file ID, record damageRecord) {
	l.files.add(file)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, ref := range record.Copies {
		l.copies[ref] = true
	}
}

// saveDamage writes one record of all that is known, if that has changed, and
// then removes those that it replaces. Two processes that do so at once leave
// two records, and lose nothing. It needs no lock.
func (r *Repository) saveDamage(ctx context.Context) error {
	l := r.damage
	l.syncing.Lock()
	defer l.syncing.Unlock()
	if l.failure != nil {
		return l.failure
	}
	copies, changed := l.takeChange()
	if !changed {
		return nil
	}
	// The damage is often what has ended the run.
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	replaced := l.files
	l.files = idSet{}
	if len(copies) > 0 {
		document, _ := json.Marshal(damageRecord{damageVersion, copies}) // IDs always marshal
		id, err := r.saveDocument(ctx, backend.Damage, document)
		if err != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.changed, l.files, l.failure = true, replaced, err
			return err
		}
		l.files.add(id)
	}
	for id := range replaced {
		_ = r.store.Remove(ctx, fileOf(backend.Damage, id)) // one that stays is merged again
	}
	return nil
}

func (l *damageLog) takeChange() (copies []copyRef, changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if changed, l.changed = l.changed, false; changed {
		copies = slices.Collect(maps.Keys(l.copies))
	}
	return copies, changed
}

// rememberDamage is saveDamage for a reader, which may have no right to write.
func (r *Repository) rememberDamage(ctx context.Context) { _ = r.saveDamage(ctx) }
