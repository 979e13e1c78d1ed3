package change

import (
	"cmp"
	"slices"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/hook"
)

// toBackUp returns what a change destroys that has no copy in the manifests'
// history: what is deleted, taken over or overwritten whole, and Secrets' values,
// which are often generated. Fresh are the hooks that this run has created.
func (c *Change) toBackUp(entries Entries, fresh map[object.Key]bool) plan.Loss {
	if c.role == inventory.Variant {
		return plan.Loss{} // A variant is itself a copy.
	}
	disposable, precious := map[object.Key]bool{}, map[object.Key]bool{}
	for _, s := range c.Steps {
		if taken := s.Takes(); len(taken) > 0 && isDisposable(s, c.role, entries[s.Key], fresh[s.Key]) {
			for _, key := range taken {
				disposable[key] = true
			}
		}
		if s.Desired != nil && s.Live != nil {
			precious[s.Key] = c.adopted[s.Key] || c.Manifests[s.Key].Method == appspec.Overwrite || losesSecretValue(s)
		}
	}
	loss := c.Loss()
	loss.Deleted = slices.DeleteFunc(loss.Deleted, func(key object.Key) bool { return disposable[key] })
	loss.Overwritten = slices.DeleteFunc(loss.Overwritten, func(key object.Key) bool { return !precious[key] })
	return loss
}

// isDisposable reports whether a step needs no undo backup, since it deletes only
// a hook's past run, or what the hook's own policy does away with.
func isDisposable(s *plan.Step, role inventory.Role, entry inventory.Entry, fresh bool) bool {
	// No one has had the time to rely on a Secret that this run has made.
	if slices.ContainsFunc(s.Takes(), func(key object.Key) bool { return hook.IsLasting(key) && (!fresh || !key.Is(object.Secret)) }) {
		return false
	}
	own := s.Live != nil && s.Live.UID == entry.UID
	if hook.RunsToEnd(s.Key) {
		return own && (entry.Role == inventory.Hook || role == inventory.Hook) || isLeftByHook(s, role)
	}
	return own && entry.Role == inventory.Hook && role == inventory.Hook
}

// losesSecretValue reports whether an update changes or removes a value. Adding one loses nothing.
func losesSecretValue(s *plan.Step) bool {
	if !s.Key.Is(object.Secret) {
		return false
	}
	after := cmp.Or(s.Proposed, s.Desired.Object).Get("data").Map()
	for name, value := range s.Live.Get("data").Map() {
		if value.Str != after[name].Str {
			return true
		}
	}
	return false
}
