package mover

import (
	"bytes"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"time"

	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/volumes/session"
)

// Volumes that are taken at different moments still have one instant in common
// if all but one held still meanwhile. A Mark before and ChangeSince after tell.

// ChangeKind says how much a volume has changed.
type ChangeKind int

// The kinds, from the least to the most.
const (
	Still ChangeKind = iota
	// Added is for files that arrived or got a new name, and for logs and uploads that grew.
	Added
	// Grown is for other files that were appended to, and for all that is added to a journal.
	Grown
	// Rewritten is for files that were written in place, replaced or removed.
	Rewritten
)

// Change is the most that happened to a volume.
type Change struct {
	Kind    ChangeKind `json:"kind"`
	Example string     `json:"example,omitempty"`
}

func (most *Change) note(kind ChangeKind, example string) {
	if kind > most.Kind {
		*most = Change{kind, example}
	}
}

// A journal, a log and an upload all only grow, so their names must tell them apart.
var (
	logPath     = regexp.MustCompile(`(?i)(^|[^a-z])logs?([^a-z]|$)|\.(out|err)$`)
	uploadPath  = regexp.MustCompile(`(?i)upload|attachment|incoming|(^|[^a-z])(media|te?mp|part|partial)([^a-z]|$)`)
	journalPath = regexp.MustCompile(`(?i)(^|[^a-z])(wal|aof|redo|undo|tx|txn|raft|commit)([^a-z]|$)|journal|transaction|/\d+\.log$`)
	// binaryLogPath is a journal too, though an upload may well end in ".bin".
	binaryLogPath = regexp.MustCompile(`(?i)binlog|(^|[^a-z.])bin([^a-z]|$)`)
)

// A fileName is a path that begins with the volume's own name, which also says what the file is for.
type fileName string

// nameIn counts on the mount point to end with the claim's name.
func nameIn(volume Volume, file string) fileName {
	return fileName(path.Join(path.Base(volume.Path), file))
}

func (n fileName) isJournal() bool {
	return journalPath.MatchString(string(n)) || binaryLogPath.MatchString(string(n))
}

func (n fileName) isLog() bool { return logPath.MatchString(string(n)) && !n.isJournal() }

// growth is the kind of change for a file that is not a log of text, and has arrived or been appended to.
func (n fileName) growth(appended bool) ChangeKind {
	if n.isJournal() || appended && !uploadPath.MatchString(string(n)) {
		return Grown
	}
	return Added
}

// grewByPages reports whether a file looks like a table, which is also written in place where a Mark does not see.
func (n fileName) grewByPages(from, to uint64) bool {
	const page = 4096
	return from > 0 && to > from && from%page == 0 && to%page == 0 && !uploadPath.MatchString(string(n))
}

// textHead is how much of a file must be plainly for people to read, for it to be a log.
const textHead = 4096

func isText(head []byte) bool { return !bytes.ContainsAny(head, "\x00\x01\x02\x03\x04\x05\x06") }

// ChangeBetween is for a device, or a volume that tar reads. later is a copy that caught up from earlier.
func ChangeBetween(volume Volume, earlier, later Result) (most Change) {
	if later.Changed.Count > 0 {
		return Change{Rewritten, later.Changed.Examples()}
	}
	for _, file := range slices.Sorted(maps.Keys(later.Trace.entries)) {
		is, was, name := later.Trace.entries[file], earlier.Trace.entries[file], nameIn(volume, file)
		switch {
		case is.node.Type != repo.NodeFile || was != nil && was.node.Size == is.node.Size:
		case name.isLog() && !is.binary:
			most.note(Added, problemLine(file[1:], "grew"))
		default:
			most.note(name.growth(was != nil), problemLine(file[1:], "was added or grew"))
		}
	}
	return most
}

// A Mark is a volume's state, in as much detail as tells growth from rewriting. It holds for any mover of that volume.
type Mark struct {
	// Recent has, by inode, every entry whose change time is after Cutoff.
	Recent map[uint64]markedEntry `json:"recent"`
	Cutoff int64                  `json:"cutoff"`
	// Files counts all but folders and logs, so that it shows if an older one is gone or changed.
	Files int `json:"files"`
}

type markedEntry struct {
	Size     uint64 `json:"s"`
	Modified int64  `json:"m"`
	Changed  int64  `json:"c"`
	// Head is the checksum of its start. It is 0 for a file that was long left alone.
	Head uint32 `json:"h,omitempty"`
}

// TakeMark scans a volume that is in use.
func TakeMark(ctx context.Context, mover session.Dialer, volume Volume) (Mark, error) {
	return opMark.Run(ctx, mover, volume, session.Exchange{})
}

type changeRequest struct {
	Volume Volume `json:"volume"`
	Mark   Mark   `json:"mark"`
}

// ChangeSince scans it again.
func ChangeSince(ctx context.Context, mover session.Dialer, volume Volume, mark Mark) (Change, error) {
	return opChange.Run(ctx, mover, changeRequest{volume, mark}, session.Exchange{})
}

type writtenRequest struct {
	Volume Volume    `json:"volume"`
	Since  time.Time `json:"since"`
}

// ChangeInSnapshot is for a volume that could not be marked. It looks in the
// snapshot's copy for what was written after a time by davit's clock, and cannot
// tell growth from rewriting. With afterHook, what a hook wrote until then does not count.
func ChangeInSnapshot(ctx context.Context, mover session.Dialer, volume Volume, since time.Time, afterHook bool) (Change, error) {
	if afterHook {
		since = since.Add(hookEndSlack)
	}
	return callAtTimes(ctx, mover, opWritten, func(ahead time.Duration) writtenRequest { return writtenRequest{volume, since.Add(ahead)} })
}
