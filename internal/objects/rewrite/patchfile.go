package rewrite

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// patchEntry has the shape of an entry of a kustomization's patches.
type patchEntry struct {
	Target *patchTarget `json:"target"`
	// Patch is a list for a JSON patch, a map for a strategic merge, or a string that holds either.
	Patch   json.RawMessage `json:"patch"`
	Path    string          `json:"path"`
	Options struct {
		AllowNameChange bool `json:"allowNameChange"`
	} `json:"options"`
}

// patchTarget has two selectors, and regular expressions that must match the whole of their field.
type patchTarget struct {
	Group              string `json:"group"`
	Version            string `json:"version"`
	Kind               string `json:"kind"`
	Name               string `json:"name"`
	Namespace          string `json:"namespace"`
	LabelSelector      string `json:"labelSelector"`
	AnnotationSelector string `json:"annotationSelector"`
}

// ParsePatches reads the documents of a patch file. Each is a patch with its target, a list of
// those under "patches", a part of an object that names its own, or Velero's resource modifiers.
func ParsePatches(docs ...manifest.Document) (all []Patch, err error) {
	for _, doc := range docs {
		patches, err := parsePatches(doc)
		if err != nil {
			return nil, err
		}
		all = append(all, patches...)
	}
	return all, nil
}

func parsePatches(doc manifest.Document) ([]Patch, error) {
	if isModifiers(doc) {
		return parseModifiers(doc)
	}
	if !gjson.GetBytes(doc.JSON, "patches").Exists() {
		if doc.Kind() == "" {
			return parseEntry(doc)
		}
		patch, err := patchEntry{}.patch(doc, doc.JSON)
		return []Patch{patch}, err
	}
	var file struct {
		APIVersion string            `json:"apiVersion"`
		Kind       string            `json:"kind"`
		Patches    []json.RawMessage `json:"patches"`
	}
	if err := doc.Decode(&file); err != nil {
		return nil, err
	}
	var all []Patch
	for i := range file.Patches {
		patches, err := parseEntry(doc.Field("patches." + strconv.Itoa(i)))
		if err != nil {
			return nil, err
		}
		all = append(all, patches...)
	}
	return all, nil
}

func parseEntry(doc manifest.Document) ([]Patch, error) {
	var entry patchEntry
	if err := doc.Decode(&entry); err != nil {
		return nil, err
	}
	switch {
	case entry.Path != "":
		return nil, doc.Field("path").Errorf("a patch cannot name a file; put the text of %s under patch", entry.Path)
	case entry.Patch == nil:
		return nil, doc.Errorf("the entry has no patch")
	}
	bodies, err := patchBodies(entry.Patch)
	if err != nil {
		return nil, doc.Field("patch").Errorf("the patch is neither a list of operations nor a map: %v", err)
	}
	patches := make([]Patch, len(bodies))
	for i, body := range bodies {
		if patches[i], err = entry.patch(doc, body); err != nil {
			return nil, err
		}
		if len(bodies) > 1 {
			patches[i].Name += " (document " + strconv.Itoa(i+1) + ")"
		}
	}
	return patches, nil
}

// patchBodies returns one list, or maps: a string may hold several documents.
func patchBodies(body []byte) (bodies [][]byte, err error) {
	var text string
	if json.Unmarshal(body, &text) == nil {
		if body, err = yaml.YAMLToJSONStrict([]byte(text)); err != nil {
			return nil, err
		}
	}
	switch {
	case bytes.HasPrefix(body, []byte("[")):
		_, err = jsonpatch.DecodePatch(body)
	case !bytes.HasPrefix(body, []byte("{")):
		err = errors.New("it is empty, or plain text")
	case text != "":
		docs, err := manifest.Parse("patch", []byte(text))
		for _, doc := range docs {
			bodies = append(bodies, doc.JSON)
		}
		return bodies, err
	}
	return [][]byte{body}, err
}

func (e patchEntry) patch(doc manifest.Document, body []byte) (patch Patch, err error) {
	patch = Patch{Name: doc.Position.String(), Body: body}
	if body[0] == '{' {
		if gjson.GetBytes(body, gjson.Escape("$patch")).Str == "delete" {
			return patch, doc.Errorf("%w", report.Errorf("a patch cannot delete an object; leave it out with a filter, such as %s",
				report.Setting("excludeNames")))
		}
		patch.Form = StrategicPatch
		if patch.Body, err = e.withoutIdentity(body); err != nil {
			return patch, doc.Errorf("%w", err)
		}
	}
	if e.Target != nil {
		patch.Target, err = e.Target.compile(doc)
		return patch, err
	}
	var named bool
	if patch.Target, named = namedIn(body); !named {
		return patch, doc.Errorf("the patch needs a target, or a kind and a metadata.name of its own; 'target: {}' takes every object")
	}
	return patch, nil
}

// withoutIdentity drops the fields by which a patch passes for an object. As in kustomize, they change nothing.
func (e patchEntry) withoutIdentity(body []byte) ([]byte, error) {
	var fields map[string]any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(body, &fields); err != nil || fields["kind"] == nil {
		return body, err
	}
	deleteAll(fields, "apiVersion", "kind")
	delete(object.Map(fields, "metadata"), "namespace")
	if !e.Options.AllowNameChange {
		delete(object.Map(fields, "metadata"), "name")
	}
	return json.Marshal(fields)
}

// namedIn returns the object that a patch names, in any namespace unless it names that too.
func namedIn(body []byte) (Target, bool) {
	text := func(path string) string { return gjson.GetBytes(body, path).Str }
	target := Target{Resource: text("kind"), Kind: oneOf(text("kind")), Name: oneOf(text("metadata.name"))}
	if apiVersion := text("apiVersion"); apiVersion != "" {
		target.Group = oneOf(schema.FromAPIVersionAndKind(apiVersion, "").Group)
	}
	if namespace := text("metadata.namespace"); namespace != "" {
		target.Namespace = oneOf(namespace)
	}
	return target, text("kind") != "" && text("metadata.name") != ""
}

func (t patchTarget) compile(doc manifest.Document) (Target, error) {
	var errs []error
	pattern := func(field, text string) *regexp.Regexp {
		compiled, err := regexp.Compile("^(?:" + cmp.Or(text, ".*") + ")$")
		if err != nil {
			errs = append(errs, doc.Field("target."+field).Errorf("the %s is not a regular expression: %v", field, err))
		}
		return compiled
	}
	selector := func(field, text string) labels.Selector {
		parsed, err := labels.Parse(text)
		if err != nil {
			errs = append(errs, doc.Field("target."+field).Errorf("the selector is not valid: %v", err))
		}
		return parsed
	}
	target := Target{
		Resource: t.Kind, Kind: pattern("kind", t.Kind), Group: pattern("group", t.Group), Version: pattern("version", t.Version),
		Namespace: pattern("namespace", t.Namespace), Name: pattern("name", t.Name),
		Labels: selector("labelSelector", t.LabelSelector), Annotations: selector("annotationSelector", t.AnnotationSelector),
	}
	return target, errors.Join(errs...)
}
