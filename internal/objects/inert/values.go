package inert

import (
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"davit.dev/davit/internal/model/release"
)

// holdValues changes the values from which a chart rendered what is held, so that it renders the held form.
func (h revisionHolder) holdValues(record release.Record, held []entry) []entry {
	entries, released := h.sortOut(h.earlier.Values)
	for _, e := range slices.Backward(released) {
		if len(e.Field) > 0 {
			if value := record.Value(e.Field); !reflect.DeepEqual(e.released(value, true), value) {
				record.SetValue(e.Field, e.released(value, true))
			}
		}
	}
	paths := record.Paths()
	texts := map[any]bool{}
	for _, path := range paths {
		release.Substitute(path, record.Value(path), func(_ release.Path, value any) any { texts[value] = true; return value })
	}
	for _, class := range slices.DeleteFunc(Classes(), func(class Class) bool { return !h.holds(class) }) {
		for _, path := range paths {
			e := entry{Class: class, Field: path, Was: record.Value(path)}
			e.Is = release.Substitute(path, e.Was, func(path release.Path, value any) any {
				for _, source := range held {
					if source.Class != class {
						continue
					}
					if inert := source.heldValue(path, value, h.to+domainSuffix, texts); inert != value {
						e.From = source.From
						return inert
					}
				}
				return value
			})
			if e.From != "" {
				record.SetValue(path, e.Is)
				entries = append(entries, e)
			}
		}
	}
	return entries
}

var hostName = regexp.MustCompile(`[\w*-]+(?:\.[\w-]+)+`)

// heldValue returns what becomes of one of a chart's values, if the entry's field was rendered from it.
// given has all of the chart's values.
func (e entry) heldValue(path release.Path, value any, domain string, given map[any]bool) any {
	text, _ := value.(string)
	name, field := strings.ToLower(strings.Join(path[max(0, len(path)-2):], ".")), strings.ToLower(e.Field[len(e.Field)-1])
	_, notAddress := netip.ParseAddr(text)
	for _, was := range itemsOf(e.Was) {
		if was == nil || e.Is != nil && contains(itemsOf(e.Is), was) {
			continue
		}
		switch same := reflect.DeepEqual(was, value); {
		case same && e.Is == true && strings.HasSuffix(name, field):
			return true
		case same && e.Is == nil && (strings.Contains(name, field) || notAddress == nil):
			return nil
		case e.Class == Hosts && strings.Contains(text, ".") && !isHeld(text):
			rule, _ := was.(string)
			for _, host := range hostName.FindAllString(rule, -1) {
				if host == text || !given[host] && strings.HasSuffix(host, "."+text) && strings.Contains(name, "domain") {
					return text + "." + domain
				}
			}
		}
	}
	return value
}
