package object

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"unicode/utf8"

	"go.yaml.in/yaml/v2"
)

// mergeKey finds a field named "<<", which the encoder leaves unquoted and a parser takes for a merge.
var mergeKey = regexp.MustCompile(`(?m)^[ :-]*<<:`)

// YAML writes a decoded object as kubectl reads it. BenchmarkYAML shows why it does not go through sigs.k8s.io/yaml.
func YAML(fields map[string]any) ([]byte, error) {
	text, err := yaml.Marshal(fields)
	if err != nil || !bytes.Contains(text, []byte("<<:")) || !mergeKey.Match(text) {
		return text, err
	}
	text, err = json.MarshalIndent(fields, "", "  ")
	return append(JSONAsYAML(text), '\n'), err
}

// JSONAsYAML returns JSON that a YAML parser reads the same. JSON's strings may
// hold control characters that YAML refuses, or takes for line breaks.
func JSONAsYAML(text []byte) []byte {
	unfit := func(r rune) bool {
		return r >= 0x7f && (r <= 0x9f || r == 0x2028 || r == 0x2029 || r == 0xfeff || r == 0xfffe || r == 0xffff)
	}
	var out []byte
	for {
		i := bytes.IndexFunc(text, unfit)
		if i < 0 && out == nil {
			return text
		}
		if i < 0 {
			return append(out, text...)
		}
		r, size := utf8.DecodeRune(text[i:])
		out, text = fmt.Appendf(append(out, text[:i]...), `\u%04x`, r), text[i+size:]
	}
}
