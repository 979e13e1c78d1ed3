// Package release reads and edits the records in which Helm keeps each revision of a release.
package release

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/model/object"
)

// maxSize bounds what a record, of a megabyte at most, may unpack to.
const maxSize = 64 << 20

var (
	documentStart   = regexp.MustCompile(`(?m)^---`)
	leadingComments = regexp.MustCompile(`^(?:[ \t]*(?:#.*)?\n)*`)
)

// IsRecord reports whether o is a Secret or a ConfigMap in which Helm keeps a revision.
func IsRecord(o *object.Object) bool {
	return (o.Key.Is(object.Secret) || o.Key.Is(object.ConfigMap)) && strings.HasPrefix(o.Key.Name, "sh.helm.release.v1.")
}

// Unpack returns the JSON in a record, which has Helm's base64 around gzip, and a Secret's around that.
func Unpack(o *object.Object) ([]byte, error) {
	packed := base64.NewDecoder(base64.StdEncoding, strings.NewReader(o.Get("data.release").Str))
	if o.Key.Is(object.Secret) {
		packed = base64.NewDecoder(base64.StdEncoding, packed)
	}
	unzipped, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(unzipped, maxSize))
}

// A Record is one decoded revision, with the fields that this package does not know intact.
type Record map[string]any

// Read decodes a record.
func Read(o *object.Object) (r Record, err error) {
	text, err := Unpack(o)
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(text, &r)
	}
	if err == nil && r == nil {
		err = errors.New("it is empty")
	}
	return r, err
}

// Into returns o with r as its revision. The same record always gives the same bytes.
func (r Record) Into(o *object.Object) (*object.Object, error) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	if err := errors.Join(json.NewEncoder(zipper).Encode(r), zipper.Close()); err != nil {
		return nil, err
	}
	stored := base64.StdEncoding.EncodeToString(zipped.Bytes())
	if o.Key.Is(object.Secret) {
		stored = base64.StdEncoding.EncodeToString([]byte(stored))
	}
	return o.Edit(func(u *unstructured.Unstructured) error {
		return unstructured.SetNestedField(u.Object, stored, "data", "release")
	})
}

// An Editor is given the JSON of one object, and the hook that it is, or nil.
// It returns what takes the object's place, which is nil to drop it.
type Editor func(raw []byte, hook map[string]any) ([]byte, error)

// EditObjects edits the objects of the manifest and of the hooks. Those that stay as they are keep their text.
func (r Record) EditObjects(edit Editor) (err error) {
	var hooks []any
	for _, hook := range object.Maps(r, "hooks") {
		if hook["manifest"], err = editManifest(object.Text(hook, "manifest"), hook, edit); err != nil {
			return err
		} else if hook["manifest"] != "" {
			hooks = append(hooks, hook)
		}
	}
	if r["hooks"] != nil {
		r["hooks"] = hooks
	}
	r["manifest"], err = editManifest(object.Text(r, "manifest"), nil, edit)
	return err
}

func editManifest(manifest string, hook map[string]any, edit Editor) (string, error) {
	var edited strings.Builder
	for _, document := range documentStart.Split(manifest, -1) {
		raw, err := yaml.YAMLToJSON([]byte(document))
		if err != nil {
			// The parser's own words could quote a Secret.
			return "", errors.New("a document of its manifest is not YAML")
		}
		for _, item := range objectsIn(gjson.ParseBytes(raw)) {
			o, err := edit([]byte(item.Raw), hook)
			if err != nil {
				return "", err
			} else if o == nil {
				continue
			}
			text := document
			if !bytes.Equal(o, raw) {
				body, err := yaml.JSONToYAML(o)
				if err != nil {
					return "", err
				}
				text = leadingComments.FindString(document) + string(body)
			}
			edited.WriteString("---\n" + strings.TrimSuffix(strings.TrimPrefix(text, "\n"), "\n") + "\n")
		}
	}
	return edited.String(), nil
}

// objectsIn returns a document's object, or the items of a list.
func objectsIn(document gjson.Result) (objects []gjson.Result) {
	switch items := document.Get("items"); {
	case !document.IsObject():
	case items.IsArray():
		for _, item := range items.Array() {
			objects = append(objects, objectsIn(item)...)
		}
	default:
		objects = append(objects, document)
	}
	return objects
}
