package relation

import (
	"fmt"
	"regexp"
	"strings"
)

// A format is the shape of a field that holds a name among other text, such as
// "system:serviceaccount:{namespace}:{name}".
type format struct {
	text    string
	pattern *regexp.Regexp
}

func parseFormat(text string) (*format, error) {
	rest := strings.Replace(strings.Replace(text, "{name}", "", 1), "{namespace}", "", 1)
	if !strings.Contains(text, "{name}") || strings.ContainsAny(rest, "{}") {
		return nil, fmt.Errorf("%q must hold {name} once, and may hold {namespace} once", text)
	}
	pattern := strings.NewReplacer(
		`\{name\}`, `(?P<name>[^/]+)`,
		`\{namespace\}`, `(?P<namespace>[a-z0-9-]+)`,
	).Replace(regexp.QuoteMeta(text))
	re, err := regexp.Compile("^" + pattern + "$")
	if err != nil {
		return nil, fmt.Errorf("%q: %w", text, err)
	}
	return &format{text: text, pattern: re}, nil
}

// split takes a field's value apart. A nil format is the bare name.
func (f *format) split(value string) (namespace, name string, ok bool) {
	if f == nil {
		return "", value, value != ""
	}
	m := f.pattern.FindStringSubmatch(value)
	if m == nil {
		return "", "", false
	}
	if i := f.pattern.SubexpIndex("namespace"); i >= 0 {
		namespace = m[i]
	}
	return namespace, m[f.pattern.SubexpIndex("name")], true
}

// join is the reverse of split.
func (f *format) join(namespace, name string) string {
	if f == nil {
		return name
	}
	return strings.NewReplacer("{namespace}", namespace, "{name}", name).Replace(f.text)
}
