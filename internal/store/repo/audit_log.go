package repo

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"slices"

	"davit.dev/davit/internal/store/backend"
)

// auditVersion is the version of the records in the audit folder.
const auditVersion = 1

// auditRecord is a file of the audit folder, which restic does not look at.
type auditRecord struct {
	Version int                   `json:"version"`
	Queues  map[string]auditQueue `json:"queues"`
}

// auditQueue is one application's packs.
type auditQueue struct {
	// Round counts its audits. Of two queues of one application, the later holds.
	Round int       `json:"round"`
	Packs packQueue `json:"packs"`
}

// packQueue has the least recently checked pack first.
type packQueue []packPrefix

// packPrefix is the start of a pack's ID. Two packs that share one merely share their turn.
type packPrefix uint32

func prefixOf(pack ID) packPrefix { return packPrefix(binary.BigEndian.Uint32(pack[:])) }

// auditLog is all records together. It is only advice: whatever goes wrong with
// it changes the order of the checks, and nothing else. So it needs no lock, and
// a clean-up leaves it alone.
type auditLog struct {
	queues map[string]auditQueue
	// files are the records that a new one replaces.
	files []ID
}

func (r *Repository) loadAuditLog(ctx context.Context) *auditLog {
	log := &auditLog{queues: map[string]auditQueue{}}
	_ = visitReplaceable(ctx, r, backend.Audit, nil, func(f storedFile, record auditRecord, _ bool) {
		if record.Version > auditVersion {
			return
		}
		log.files = append(log.files, f.id) // an unreadable one too
		for app, queue := range record.Queues {
			if queue.Round > log.queues[app].Round {
				log.queues[app] = queue
			}
		}
	})
	return log
}

// advance records an application's audit, and forgets the applications that are not among others.
func (l *auditLog) advance(app string, packs packQueue, others []string) {
	own := auditQueue{l.queues[app].Round + 1, packs}
	for known := range l.queues {
		if !slices.Contains(others, known) {
			delete(l.queues, known)
		}
	}
	l.queues[app] = own
}

// saveAuditLog writes one record, and then removes those that it replaces. Two
// backups that do so at once leave two records, which the next one merges.
func (r *Repository) saveAuditLog(ctx context.Context, log *auditLog) {
	document, _ := json.Marshal(auditRecord{auditVersion, log.queues}) // numbers always marshal
	if _, err := r.saveDocument(ctx, backend.Audit, document); err != nil {
		return
	}
	for _, id := range log.files {
		_ = r.store.Remove(ctx, fileOf(backend.Audit, id)) // one that stays is merged again
	}
}
