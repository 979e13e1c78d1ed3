package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"
)

// chunk is the text between two "---" lines. Cutting the text before parsing,
// as kubectl does, lets a large file be parsed on all cores.
type chunk struct {
	text []byte
	// linesBefore is the number of lines in the file above text.
	linesBefore int
}

// splitDocuments stops after most chunks.
func splitDocuments(text []byte, most int) []chunk {
	var (
		chunks                   []chunk
		start, offset            int
		linesBefore, linesPassed int
	)
	for line := range bytes.Lines(text) {
		marker := startsWithWord(line, "---")
		// kubectl reads all YAML as version 1.1, whatever it claims to be.
		if marker || startsWithWord(line, "%YAML") || startsWithWord(line, "...") {
			if chunks = append(chunks, chunk{text[start:offset], linesBefore}); len(chunks) == most {
				return chunks
			}
			start, linesBefore = offset+len(line), linesPassed+1
			if marker {
				start, linesBefore = offset+len("---"), linesPassed
			}
		}
		offset += len(line)
		linesPassed++
	}
	return append(chunks, chunk{text[start:], linesBefore})
}

func startsWithWord(line []byte, word string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(word))
	return ok && (len(rest) == 0 || rest[0] == '\n' || rest[0] == ' ' || rest[0] == '\t')
}

func looksLikeJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) > 0 && (text[0] == '{' || text[0] == '[')
}

// parse tries JSON first where the text looks like it, because YAML parsers
// refuse some of it: surrogate pairs, long keys, one value after another.
func (c chunk) parse(file string) ([]*yaml.Node, error) {
	trimmed := bytes.TrimSpace(c.text)
	if len(trimmed) == 0 {
		return nil, nil
	}
	if !looksLikeJSON(trimmed) {
		return c.parseYAML(file)
	}
	roots, jsonErr := c.parseJSON(file)
	if jsonErr == nil {
		return roots, nil
	}
	roots, err := c.parseYAML(file)
	// YAML would take a comment for more of the value before it.
	if (err != nil || slashComment.Match(trimmed)) && bytes.HasPrefix(bytes.TrimLeft(trimmed, "{[ \t\n"), []byte(`"`)) {
		return nil, jsonErr
	}
	return roots, err
}

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

// slashComment finds a comment above JSON, or between its fields. One in a YAML file's embedded code is no mistake.
var slashComment = regexp.MustCompile(`^\s*/[/*]|^\s*[{[](?s:.*)\n\s*/[/*]`)

const slashCommentHint = "remove the // and /* comments, which neither JSON nor YAML has"

func (c chunk) parseYAML(file string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(c.text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, c.explain(file, err)
		}
		roots = append(roots, document.Content...)
	}
}

// explain goes by the text, since the YAML library gives its syntax errors no type, nor their line any field.
func (c chunk) explain(file string, err error) error {
	line, problem := 1, err.Error()
	if match := yamlError.FindStringSubmatch(problem); match != nil {
		problem = match[2]
		if n, err := strconv.Atoi(match[1]); err == nil {
			line = n
		}
	}
	hint := "check the indentation and quotes from this line on"
	switch {
	case strings.Contains(problem, "max depth"):
		return tooDeep(Position{file, c.linesBefore + line})
	case strings.Contains(problem, "unknown anchor"):
		// The parser quotes the name, which may be a password that starts with *.
		problem, hint = "an alias has no anchor in this document", "define the anchor, or quote a value that starts with *"
	case slashComment.Match(c.text):
		hint = slashCommentHint
	case bytes.Contains(c.text, []byte("\n\t")):
		hint = "indent with spaces, not tabs"
	case bytes.Contains(c.text, []byte("\n<<<<<<< ")):
		hint = "resolve the merge conflict in this file"
	case bytes.HasPrefix(bytes.TrimSpace(c.text), []byte("```")):
		hint = "remove the ``` lines, which are Markdown"
	case bytes.Contains(c.text, []byte("\u00a0")):
		hint = "replace the no-break spaces (U+00A0), which come with text copied from a web page"
	case bytes.Contains(c.text, []byte("{{")):
		hint += "; if this is a template, render it first"
	}
	return Position{file, c.linesBefore + line}.Errorf("invalid YAML: %s; %s", problem, hint)
}

func (c chunk) parseJSON(file string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	tree := jsonTree{text: c.text, line: 1}
	decoder := json.NewDecoder(bytes.NewReader(c.text))
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			offset := len(c.text)
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				offset = min(offset, int(syntax.Offset))
			}
			at := Position{file, c.linesBefore + 1 + bytes.Count(c.text[:offset], []byte("\n"))}
			if depthAtEnd(c.text[:offset]) > MaxDepth {
				return nil, tooDeep(at)
			}
			hint := "check the commas, quotes and brackets"
			if slashComment.Match(c.text) {
				hint = slashCommentHint
			}
			return nil, at.Errorf("invalid JSON: %w; %s", err, hint)
		}
		root := gjson.ParseBytes(raw)
		root.Index = int(decoder.InputOffset()) - len(raw)
		if root.Type != gjson.Null {
			roots = append(roots, tree.node(root, 0))
		}
		if root.Type != gjson.Null && root.Type != gjson.JSON {
			return roots, nil // This is refused, and no sign would count those that follow.
		}
	}
}

// depthAtEnd counts the maps and lists that are open where JSON breaks off, but stops beyond MaxDepth.
func depthAtEnd(text []byte) (depth int) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); depth <= MaxDepth; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return depth
		case token == json.Delim('{'), token == json.Delim('['):
			depth++
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
	return depth
}

// jsonTree turns valid JSON into YAML nodes, so that one writer checks both.
type jsonTree struct {
	text         []byte
	offset, line int
}

// node must be called in the order of the text.
func (t *jsonTree) node(value gjson.Result, depth int) *yaml.Node {
	if value.Index > t.offset {
		t.line += bytes.Count(t.text[t.offset:value.Index], []byte("\n"))
		t.offset = value.Index
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: t.line, Value: value.Raw}
	switch {
	case value.Type == gjson.String:
		node.Tag, node.Style, node.Value = "!!str", yaml.DoubleQuotedStyle, value.Str
	case value.Type != gjson.JSON, depth > MaxDepth: // the writer refuses that depth
	default:
		node.Kind, node.Value = yaml.SequenceNode, ""
		if value.IsObject() {
			node.Kind = yaml.MappingNode
		}
		value.ForEach(func(key, item gjson.Result) bool {
			if node.Kind == yaml.MappingNode {
				node.Content = append(node.Content, t.node(key, depth+1))
			}
			node.Content = append(node.Content, t.node(item, depth+1))
			return true
		})
	}
	return node
}
