package change

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"davit.dev/davit/internal/workflow/sync/declared"
)

// ignoredDigest identifies what the manifest says in its ignored fields.
func ignoredDigest(d *declared.Manifest) string {
	if len(d.Ignored) == 0 {
		return ""
	}
	var values string
	for _, path := range d.Ignored {
		values += declared.Canonical(d.Object, escapedPath(gjson.ParseBytes(d.Raw), path))
	}
	return declared.Digest([]byte(values))
}

// escapedPath turns a path whose names may hold dots, as labels do, into gjson's form.
func escapedPath(value gjson.Result, path string) string {
	for end := range len(path) {
		if path[end] != '.' {
			continue
		}
		if name := gjson.Escape(path[:end]); value.Get(name).Type == gjson.JSON {
			return name + "." + escapedPath(value.Get(name), path[end+1:])
		}
	}
	return gjson.Escape(path)
}

// copyField gives a field that to has the value that it has in from, or removes it.
func copyField(to, from any, path string) {
	switch to := to.(type) {
	case map[string]any:
		fields, _ := from.(map[string]any)
		for name, child := range to {
			value, exists := fields[name]
			if rest, ok := strings.CutPrefix(path, name+"."); ok {
				copyField(child, value, rest)
			} else if path == name && exists {
				to[name] = value
			} else if path == name {
				delete(to, name)
			}
		}
	case []any:
		items, _ := from.([]any)
		first, rest, deeper := strings.Cut(path, ".")
		i, err := strconv.Atoi(first)
		switch {
		case err != nil || i < 0 || i >= min(len(to), len(items)):
		case deeper:
			copyField(to[i], items[i], rest)
		default:
			to[i] = items[i]
		}
	}
}
