package rewrite

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
)

// A TextOperation is one of a JSON patch whose value is given as text, so that
// "true" is a string in a label and a boolean in spec.paused. The field decides.
type TextOperation struct{ Op, From, Path, Value string }

// mapsOfStrings hold nothing else, also where no schema says so.
var mapsOfStrings = []string{"labels", "annotations", "matchLabels", "nodeSelector"}

// Validate refuses an operation that no object would take.
func (t TextOperation) Validate() error {
	_, err := jsonpatch.DecodePatch(t.patch(t.Value))
	return err
}

func (t TextOperation) patch(value any) []byte {
	body, _ := json.Marshal([]map[string]any{{"op": t.Op, "from": t.From, "path": t.Path, "value": value}}) // The value is a string, or valid JSON.
	return body
}

// holds reports whether the object has the value, read either way.
func (t TextOperation) holds(raw []byte) bool {
	t.Op = "test"
	_, err := applyJSONPatch(raw, t.patch(t.Value))
	if err != nil && json.Valid([]byte(t.Value)) {
		_, err = applyJSONPatch(raw, t.patch(json.RawMessage(t.Value)))
	}
	return err == nil
}

func (t TextOperation) apply(raw []byte, fields shape) ([]byte, error) {
	if t.Op == "test" {
		if !t.holds(raw) {
			return nil, jsonpatch.ErrTestFailed
		}
		return raw, nil
	}
	if json.Valid([]byte(t.Value)) {
		patched, err := applyJSONPatch(raw, t.patch(json.RawMessage(t.Value)))
		spelt := t.Value == "null" || strings.HasPrefix(t.Value, `"`)
		if err != nil || spelt || !t.isText(raw, patched, fields) {
			return patched, err
		}
	}
	return applyJSONPatch(raw, t.patch(t.Value))
}

// isText reports whether the operation's field takes a string, given what the value read as JSON made of the object.
func (t TextOperation) isText(before, after []byte, fields shape) bool {
	if slices.Contains(mapsOfStrings, path.Base(path.Dir(t.Path))) {
		return true
	}
	if fields.admits(before, after) != nil {
		asText, err := applyJSONPatch(before, t.patch(t.Value))
		return err == nil && fields.admits(before, asText) == nil
	}
	return fields.builtIn == nil && valueAt(before, t.Path).Type == gjson.String
}

func valueAt(raw []byte, pointer string) gjson.Result {
	value := gjson.ParseBytes(raw)
	for _, name := range strings.Split(pointer, "/")[1:] {
		value = value.Get(gjson.Escape(strings.NewReplacer("~1", "/", "~0", "~").Replace(name)))
	}
	return value
}
