package manifest

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"sync/atomic"

	"go.yaml.in/yaml/v3"
)

// jsonWriter converts one YAML document to JSON and notes the line of each field.
type jsonWriter struct {
	file        string
	linesBefore int
	// expansion counts what the whole file's aliases have added.
	expansion *atomic.Int64

	out   []byte
	marks []mark
	// aliases is the number of aliases being expanded.
	aliases int
}

func (w *jsonWriter) position(n *yaml.Node) Position {
	return Position{File: w.file, Line: w.linesBefore + n.Line}
}

func (w *jsonWriter) mark(n *yaml.Node) {
	if w.aliases == 0 {
		w.marks = append(w.marks, mark{int32(len(w.out)), int32(w.linesBefore + n.Line)})
	}
}

func tooDeep(at Position) error {
	return at.Errorf("nested deeper than the limit of %d levels; flatten it, and check that no alias contains itself", MaxDepth)
}

// enter holds the limits. It is called for every node that is visited.
func (w *jsonWriter) enter(n *yaml.Node, depth int) error {
	if depth > MaxDepth {
		return tooDeep(w.position(n))
	}
	const nodeCost = 8 // so that empty values count too
	if w.aliases > 0 && w.expansion.Add(int64(nodeCost+len(n.Value))) > MaxAliasExpansion {
		return w.position(n).Errorf("aliases expand to more than the limit of %d MiB; split the file, or use fewer aliases of aliases", MaxAliasExpansion>>20)
	}
	return nil
}

func (w *jsonWriter) value(n *yaml.Node, depth int) error {
	if err := w.enter(n, depth); err != nil {
		return err
	}
	switch n.Kind {
	case yaml.AliasNode:
		w.aliases++
		defer func() { w.aliases-- }()
		return w.value(n.Alias, depth)
	case yaml.MappingNode:
		w.out = append(w.out, '{')
		if err := w.fields(n, depth, make(map[string]field)); err != nil {
			return err
		}
		w.close('}')
	case yaml.SequenceNode:
		w.out = append(w.out, '[')
		for _, item := range n.Content {
			w.mark(item)
			if err := w.value(item, depth+1); err != nil {
				return err
			}
			w.out = append(w.out, ',')
		}
		w.close(']')
	default:
		text, isString, err := w.scalar(n)
		if isString {
			w.out = appendString(w.out, text)
		} else {
			w.out = append(w.out, text...)
		}
		return err
	}
	return nil
}

func (w *jsonWriter) close(bracket byte) {
	w.out = append(bytes.TrimSuffix(w.out, []byte(",")), bracket)
}

// field is a key that has been written: the map it is from, and its nodes.
type field struct{ from, key, value *yaml.Node }

// fields writes the fields of m that are not yet in written: first its own,
// then those that it merges in with "<<".
func (w *jsonWriter) fields(m *yaml.Node, depth int, written map[string]field) error {
	var merges []*yaml.Node
	for i := 0; i < len(m.Content); i += 2 {
		key, value := m.Content[i], m.Content[i+1]
		if key.Tag == "!!merge" {
			merges = append(merges, value)
			continue
		}
		name, err := w.key(key, depth)
		if err != nil {
			return err
		}
		if first, ok := written[name]; ok {
			// Charts often repeat a label; only a contradiction is ambiguous.
			if first.from == m && !sameScalar(first.value, value) && first.key != key {
				return w.position(key).Errorf("field %q is already set on line %d; remove one, or put --- between two objects", name, w.position(first.key).Line)
			}
			continue
		}
		written[name] = field{m, key, value}
		w.mark(key)
		w.out = append(appendString(w.out, name), ':')
		if err := w.value(value, depth+1); err != nil {
			return err
		}
		w.out = append(w.out, ',')
	}
	for _, source := range merges {
		if err := w.merge(source, depth+1, written); err != nil {
			return err
		}
	}
	return nil
}

func (w *jsonWriter) merge(source *yaml.Node, depth int, written map[string]field) error {
	if err := w.enter(source, depth); err != nil {
		return err
	}
	switch source.Kind {
	case yaml.AliasNode:
		w.aliases++
		defer func() { w.aliases-- }()
		return w.merge(source.Alias, depth, written)
	case yaml.MappingNode:
		return w.fields(source, depth, written)
	case yaml.SequenceNode:
		for _, item := range source.Content {
			if err := w.merge(item, depth+1, written); err != nil {
				return err
			}
		}
		return nil
	default:
		return w.position(source).Errorf(`"<<" merges maps only; give it an alias such as *defaults`)
	}
}

func sameScalar(a, b *yaml.Node) bool {
	return a.Kind == yaml.ScalarNode && b.Kind == yaml.ScalarNode && a.Value == b.Value && a.ShortTag() == b.ShortTag()
}

func (w *jsonWriter) key(n *yaml.Node, depth int) (string, error) {
	if n.Kind == yaml.AliasNode {
		w.aliases++
		defer func() { w.aliases-- }()
		n = n.Alias
	}
	if err := w.enter(n, depth); err != nil {
		return "", err
	}
	if n.Kind != yaml.ScalarNode {
		return "", w.position(n).Errorf("a field's name must be text; if this is a {{ template }}, render it first or quote it")
	}
	text, _, err := w.scalar(n)
	return text, err
}

// oldBooleans are the words that YAML 1.1, and so kubectl, reads as booleans.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

var decimalInteger = regexp.MustCompile(`^(0|-?[1-9][0-9]*)$`)

// scalar returns a string's content, or any other value's JSON.
func (w *jsonWriter) scalar(n *yaml.Node) (text string, isString bool, err error) {
	tag := n.ShortTag()
	if len(n.Value) <= len("yes") && (n.Style == 0 || tag == "!!bool") {
		if truth, ok := oldBooleans[n.Value]; ok {
			return strconv.FormatBool(truth), false, nil
		}
	}
	switch tag {
	case "!!str", "!!timestamp", "!!merge":
		return n.Value, true, nil
	case "!!null":
		return "null", false, nil
	case "!!binary":
		if n.Decode(&text) == nil {
			return text, true, nil
		}
	case "!!int", "!!float", "!!bool":
		if tag != "!!bool" && decimalInteger.MatchString(n.Value) {
			return n.Value, false, nil // every digit, even beyond 64 bits
		}
		var value any
		if n.Decode(&value) == nil {
			if encoded, err := json.Marshal(value); err == nil {
				return string(encoded), false, nil
			}
		}
	default:
		return "", false, w.position(n).Errorf("a value that starts with ! is a YAML tag, which Kubernetes does not know; put it in quotes")
	}
	return "", false, w.position(n).Errorf("this is not a %s value that Kubernetes can store; put it in quotes", tag[2:])
}

// appendString writes s as a JSON string. Unlike encoding/json it copies long
// runs at once and leaves <, > and & alone.
func appendString(out []byte, s string) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	start := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		out = append(out, s[start:i]...)
		start = i + 1
		switch c {
		case '"', '\\':
			out = append(out, '\\', c)
		case '\n':
			out = append(out, '\\', 'n')
		case '\t':
			out = append(out, '\\', 't')
		default:
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		}
	}
	return append(append(out, s[start:]...), '"')
}
