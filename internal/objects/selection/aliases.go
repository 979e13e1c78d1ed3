package selection

import (
	"context"
	"slices"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/scope"
)

// This file takes once an object that its source has under two kinds. The platforms' rules
// name some such kinds, and the rest show by their UIDs.

const sameObjectAs = "the same object as "

// originalOf returns the kind that r is a known alias of, if the source has that, or else r.
func (s *selector) originalOf(r object.Resource) object.Resource {
	if original, served := s.catalog.Lookup(s.platforms.OriginalKind(r.GroupKind())); served {
		return original
	}
	return r
}

// takenAs returns the key under which an object is selected. A backup may have nothing but the alias.
func (s *selector) takenAs(key object.Key) object.Key {
	original := s.platforms.OriginalKey(key)
	if original == key || s.kinds[original.GroupKind()] == nil || s.options.fromBackup && !s.options.holds(original) {
		return key
	}
	return original
}

// withOriginals completes a list of kinds to include, since whoever asks for an alias means its objects.
func (s *selector) withOriginals(entries []string) []string {
	for _, r := range s.catalog.Resources() {
		if original := s.originalOf(r).Name(); scope.MatchesGlob(entries, r.Name()) && !scope.MatchesGlob(entries, original) {
			entries = append(entries, original)
		}
	}
	return sortedSet(entries)
}

// asksForAlias is withOriginals for a set's selector.
func (s *selector) asksForAlias(selector *setSelector, r object.Resource) bool {
	return (selector.APIVersion != "" || selector.namesKinds()) && slices.ContainsFunc(s.platforms.Keys(r.Key("", ""))[1:], func(key object.Key) bool {
		alias, served := s.catalog.Lookup(key.GroupKind())
		return served && s.originalOf(alias).Name() == r.Name() && selector.coversKind(alias)
	})
}

// listOriginalsFirst lets isAliasOfMember know Kubernetes' own objects, whichever answer would have come first.
func (s *selector) listOriginalsFirst(ctx context.Context, kinds []*kindRule) error {
	builtIn := slices.DeleteFunc(slices.Clone(kinds), func(k *kindRule) bool { return !cluster.IsBuiltInGroup(k.Group) })
	if err := s.list(ctx, builtIn); err != nil {
		return err
	}
	return s.list(ctx, kinds)
}

// isAliasOfMember rejects an object that has the UID of a member of one of Kubernetes' own kinds. Between two
// other kinds, nothing tells here which has the whole object, so both are taken and a restore chooses.
func (s *selector) isAliasOfMember(o *object.Object) bool {
	if s.rules.Keys != nil || cluster.IsBuiltInGroup(o.Key.Group) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	original := s.builtIn[o.UID]
	if original != nil {
		s.rejected[o.Key] = sameObjectAs + original.Key.Short()
	}
	return original != nil
}
