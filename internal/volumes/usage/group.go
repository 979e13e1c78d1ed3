package usage

import "slices"

// Group is claims that pods tie together, so that they must be on one node.
type Group struct {
	Claims []string
	// Consumers are all that use one of them.
	Consumers Consumers
}

// Groups parts claims into groups, of which many have one member. A claim for which
// shared is true ties nothing, and is a group of its own. The given orders are kept.
func (all Consumers) Groups(claims []string, shared func(claim string) bool) []Group {
	var ties [][]string
	users := map[string][]int{}
	for i, c := range all {
		for _, ofPod := range c.ClaimsOfEachPod(claims) {
			for _, claim := range ofPod {
				users[claim] = append(users[claim], i)
			}
			ties = append(ties, slices.DeleteFunc(ofPod, shared))
		}
	}
	var groups []Group
	for _, members := range Connected(claims, ties) {
		var indexes []int
		for _, claim := range members {
			indexes = append(indexes, users[claim]...)
		}
		slices.Sort(indexes)
		g := Group{Claims: members}
		for _, i := range slices.Compact(indexes) {
			g.Consumers = append(g.Consumers, all[i])
		}
		groups = append(groups, g)
	}
	return groups
}

// Connected parts items so that the members of each tie are in one part. Parts and
// their members are in the order of items. What a tie names beyond the items still connects.
func Connected[T comparable](items []T, ties [][]T) (parts [][]T) {
	parent := map[T]T{}
	root := func(item T) T {
		for next, found := parent[item]; found; next, found = parent[item] {
			item = next
		}
		return item
	}
	for _, tie := range ties {
		for _, item := range tie {
			if a, b := root(tie[0]), root(item); a != b {
				parent[b] = a
			}
		}
	}
	places := map[T]int{}
	for _, item := range items {
		i, found := places[root(item)]
		if !found {
			i, parts = len(parts), append(parts, nil)
			places[root(item)] = i
		}
		parts[i] = append(parts[i], item)
	}
	return parts
}
