// Package manifest reads the YAML and JSON files that users write. Every kind
// of input goes through it, so that all of them forgive the same things (line
// endings, encodings, comments, anchors, List wrappers) and report a mistake
// the same way, with its file and line. Only yaml/v3 tells the line of each value,
// which is why this package does not use sigs.k8s.io/yaml.
package manifest

import (
	"fmt"
	"sort"
	"strings"

	"github.com/tidwall/gjson"
)

// The limits on input. Real manifests stay far below them: the API server
// stores at most 1.5 MiB per object, and large CRDs nest about 40 deep.
const (
	// MaxFileSize is the most that is read from one file or stream.
	MaxFileSize = 256 << 20
	// MaxObjects is the most objects, or YAML documents, in one file.
	MaxObjects = 250_000
	// MaxValues is the most fields and items in one object. The largest CRDs have about 20,000.
	MaxValues = 500_000
	// MaxDepth is the deepest nesting of maps and lists in a document.
	MaxDepth = 200
	// MaxAliasExpansion is how much a file may grow as its aliases are expanded.
	MaxAliasExpansion = 32 << 20
)

// Position is a place in a file. Line counts from 1, and is 0 when unknown.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an error that begins with the position.
func (p Position) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// Document is one map from a file, converted to JSON.
type Document struct {
	Position
	// JSON is compact, has no duplicate keys, and must not be modified.
	JSON []byte

	// marks covers the whole YAML document that this one may be a part of,
	// in which JSON begins at offset base.
	marks []mark
	base  int
}

// mark says that the JSON from offset on was written on line.
type mark struct{ offset, line int32 }

// APIVersion returns the document's apiVersion, or "".
func (d Document) APIVersion() string { return gjson.GetBytes(d.JSON, "apiVersion").Str }

// Kind returns the document's kind, or "".
func (d Document) Kind() string { return gjson.GetBytes(d.JSON, "kind").Str }

// Field returns the value at a path such as "spec.stages.2.with", for decoding
// on its own. A missing field is JSON null, at its nearest parent's position.
func (d Document) Field(path string) Document {
	if value := gjson.GetBytes(d.JSON, path); value.Exists() {
		return d.part(value)
	}
	missing := Document{Position: d.Position, JSON: []byte("null")}
	if dot := strings.LastIndexByte(path, '.'); dot >= 0 {
		missing.Position = d.Field(path[:dot]).Position
	}
	return missing
}

func (d Document) part(value gjson.Result) Document {
	return Document{
		Position: d.positionAt(value.Index),
		JSON:     d.JSON[value.Index : value.Index+len(value.Raw)],
		marks:    d.marks,
		base:     d.base + value.Index,
	}
}

func (d Document) positionAt(offset int) Position {
	after := sort.Search(len(d.marks), func(i int) bool { return int(d.marks[i].offset) > d.base+offset })
	if after == 0 {
		return d.Position
	}
	return Position{File: d.File, Line: int(d.marks[after-1].line)}
}

// flatten appends d to docs, or its items if it is a list of either sort.
func (d Document) flatten(docs []Document) ([]Document, error) {
	switch d.JSON[0] {
	case 'n':
		return docs, nil
	case '[':
		return d.flattenItems(docs, "")
	case '{':
		if !d.isListWrapper() {
			return append(docs, d), nil
		}
		items := d.Field("items")
		if items.JSON[0] != '[' && items.JSON[0] != 'n' {
			return nil, items.Errorf("the items of a %s must be a list", d.Kind())
		}
		return items.flattenItems(docs, d.itemType())
	default:
		return nil, d.Errorf("expected fields such as \"kind: ...\" but found plain text; check that this is a YAML or JSON manifest")
	}
}

// itemType returns the fields that the API server leaves out of the items of, say, a PodList.
func (d Document) itemType() string {
	if kind := strings.TrimSuffix(d.Kind(), "List"); kind != "" {
		return fmt.Sprintf(`"apiVersion":%q,"kind":%q,`, d.APIVersion(), kind)
	}
	return ""
}

func (d Document) flattenItems(docs []Document, itemType string) ([]Document, error) {
	var err error
	gjson.ParseBytes(d.JSON).ForEach(func(_, value gjson.Result) bool {
		item := d.part(value)
		if itemType != "" && value.IsObject() && len(item.JSON) > 2 && item.Kind() == "" && item.APIVersion() == "" {
			item.JSON = append([]byte("{"+itemType), item.JSON[1:]...)
			item.base -= len(itemType)
		}
		docs, err = item.flatten(docs)
		return err == nil
	})
	return docs, err
}

// isListWrapper tells a List from a custom kind with a name like AllowList,
// which has a name of its own. A List without items is left for its reader to
// refuse, since the likely cause is a misspelling.
func (d Document) isListWrapper() bool {
	kind := d.Kind()
	if !strings.HasSuffix(kind, "List") || !gjson.GetBytes(d.JSON, "items").Exists() {
		return false
	}
	return kind == "List" || !gjson.GetBytes(d.JSON, "metadata.name").Exists()
}
