package change

import (
	"maps"
	"slices"
	"time"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/cascade"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// Entries are an app's, by key.
type Entries = map[object.Key]inventory.Entry

// Undeclared returns the entries that are in none of the lists.
func Undeclared(entries Entries, lists ...declared.List) (departed, variants []inventory.Entry) {
	rest := maps.Clone(entries)
	for _, m := range slices.Concat(lists...) {
		delete(rest, m.Key)
	}
	for _, key := range slices.SortedFunc(maps.Keys(rest), object.Key.Compare) {
		switch entry := rest[key]; {
		case isStray(entry):
		case entry.Role == inventory.Variant:
			variants = append(variants, entry)
		default:
			departed = append(departed, entry)
		}
	}
	return departed, variants
}

// recordIntent adds to entries all that the change may leave in the cluster.
func (c *Change) recordIntent(entries Entries) {
	for _, s := range c.Steps {
		if s.OneByOne && s.Writes() && s.Err == nil {
			for _, o := range cascade.Strays(s) {
				if _, known := entries[o.Key]; !known {
					entries[o.Key] = inventory.Entry{Key: o.Key, UID: o.UID, Role: inventory.Departed, DependentOf: s.Key}
				}
			}
		}
		if s.Desired == nil || s.Err != nil || c.Halted[s.Key] && s.Live == nil {
			continue
		}
		entry := entries[s.Key]
		entry.Key, entry.Role, entry.Order, entry.DependentOf = s.Key, c.role, s.Desired.Wave, object.Key{}
		if s.Live != nil {
			entry.UID = s.Live.UID
		}
		if s.Writes() {
			entry.Pending, entry.Manifest, entry.Live = s.Action != report.Update, "", ""
			entry.Sensitive = entry.Sensitive || c.sensitive
		}
		entries[s.Key] = entry
	}
}

// recordOutcome brings entries up to date with a plan that has been run, or that has nothing to run.
func (c *Change) recordOutcome(entries Entries) {
	depart := func(key object.Key) {
		if entry, known := entries[key]; known && entry.Role == inventory.Declared {
			entry.Role = inventory.Departed
			entries[key] = entry
		}
	}
	for _, item := range c.kept {
		depart(item.Key)
	}
	for _, s := range c.Steps {
		switch m := c.Manifests[s.Key]; {
		case m == nil && (s.Gone() || c.released[s.Key]):
			delete(entries, s.Key)
		case m == nil:
			depart(s.Key)
		case s.Err != nil, c.Halted[s.Key]:
		default:
			live := s.Live
			if s.Applied != nil {
				live = s.Applied
			}
			entry := inventory.Entry{
				Key: s.Key, UID: live.UID, Role: c.role, Order: m.Order,
				Manifest: m.Digest(), Ignored: ignoredDigest(m), Live: fingerprint(live), Sensitive: c.sensitive,
			}
			if len(s.Dropped) > 0 {
				entry.Live = "" // It is not as declared, so the next sync must look at it again.
			}
			entries[s.Key] = entry
		}
	}
}

// Alters reports whether a change that writes no object would still have to be recorded in entries.
func (c *Change) Alters(entries Entries) bool {
	after := maps.Clone(entries)
	c.recordOutcome(after)
	return !maps.EqualFunc(entries, after, func(a, b inventory.Entry) bool {
		a.Live, a.Sensitive = b.Live, b.Sensitive // They are not worth a write.
		return a == b
	})
}

// isStray reports whether an entry is of a dependent that may or may not have outlived its owner.
func isStray(entry inventory.Entry) bool { return entry.DependentOf != object.Key{} }

// isLeftBehind reports whether a stray is the app's to delete, since its owner has let it go or is about to.
// Live and owner are nil if they are gone.
func isLeftBehind(entry inventory.Entry, live, owner *object.Object) bool {
	return live != nil && live.UID == entry.UID && !live.Terminating && (len(live.Owners) == 0 || owner != nil && owner.Terminating)
}

// creationWindow is how long after its announcement a run may still be creating objects, clock skew included.
const creationWindow = 10 * time.Minute

// isMadeBySync goes by the field managers. A manifest with only a name, as a
// Namespace's often is, leaves none, so there it goes by the time.
func isMadeBySync(live *object.Object, announced time.Time) bool {
	if slices.ContainsFunc(live.Managers(), func(m object.Manager) bool { return m.Subresource == "" }) {
		return appliedEntries(live.Get("metadata")) != ""
	}
	return live.Get("metadata.creationTimestamp").Time().Sub(announced).Abs() < creationWindow
}
