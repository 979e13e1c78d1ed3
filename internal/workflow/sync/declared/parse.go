package declared

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/compat/gitops"
	"davit.dev/davit/internal/input/compat/pipecd"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
)

// Parse checks what can be checked without a cluster.
func Parse(docs []manifest.Document, spec appspec.Spec) (List, error) {
	source := spec.Source
	var problems []error
	manifests := make(List, 0, len(docs))
	for _, doc := range docs {
		if pipecd.IsDefinition(doc) {
			if !pipecd.IsDefinitionFile(doc.File) {
				problems = append(problems,
					doc.Errorf("a %s is for PipeCD, not for a cluster; keep it in a file of its own, app.pipecd.yaml, and sync its folder",
						doc.Kind()))
			} else if source.Recursive && filepath.Dir(doc.File) != filepath.Clean(source.Path) {
				problems = append(problems, doc.Errorf("this folder is an app of its own; sync it by itself"))
			}
			continue
		}
		m, err := parseHookOrObject(doc, spec.Name)
		if err == nil {
			manifests = append(manifests, m)
		} else if !m.isInert() {
			problems = append(problems, err)
		}
	}
	return manifests, Refuse(problems)
}

func parseHookOrObject(doc manifest.Document, app string) (m *Manifest, err error) {
	m = &Manifest{At: doc.Position}
	written, annotations := gjson.GetBytes(doc.JSON, "metadata.annotations"), map[string]string{}
	for name, value := range written.Map() {
		annotations[name] = value.String()
	}
	if m.Hook, err = gitops.Hook(annotations); err != nil {
		return m, doc.Field("metadata.annotations").Errorf("%w", err)
	}
	// A hook with no name gets the same one at each run, so that runs do not pile up.
	prefix := gjson.GetBytes(doc.JSON, "metadata.generateName").Str
	if m.Hook != nil && prefix != "" && !gjson.GetBytes(doc.JSON, "metadata.name").Exists() {
		sum := sha256.Sum256([]byte(app + written.Raw))
		patch, _ := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Name: fmt.Sprintf("%.57s%x", prefix, sum[:3])}})
		if doc.JSON, err = jsonpatch.MergePatch(doc.JSON, patch); err != nil {
			return m, doc.Errorf("%w", err)
		}
	}
	m.Object, err = parseDocument(doc)
	return m, err
}

func parseDocument(doc manifest.Document) (*object.Object, error) {
	// A misspelt namespace would change the key, so it cannot wait for the server.
	var metadata metav1.ObjectMeta
	if err := doc.Field("metadata").Decode(&metadata); err != nil {
		return nil, err
	}
	o, err := object.Parse(doc.JSON)
	if err == nil {
		return o, cmp.Or(doc.CheckKind(), doc.CheckOwnFields(), checkData(doc, o.Key))
	}
	if metadata.GenerateName != "" {
		return nil, doc.Errorf("%w; a sync finds objects by name, so generateName is not enough", err)
	}
	unknown, _ := doc.DecodeLenient(&metav1.PartialObjectMetadata{})
	if i := slices.IndexFunc(unknown, func(f manifest.UnknownField) bool { return f.Likely != "" }); i >= 0 {
		return nil, unknown[i]
	}
	return nil, doc.Errorf("%w; add that, or move the file away if it is not a manifest", err)
}

// checkData finds values that lack their quotes. The server would too, but its
// message would show a Secret's value.
func checkData(doc manifest.Document, key object.Key) (err error) {
	if !IsConfig(key) {
		return nil
	}
	for _, field := range DataFields {
		data := gjson.GetBytes(doc.JSON, field)
		if data.Type != gjson.Null && !data.IsObject() {
			return doc.Field(field).Errorf(`%s of %s must be a map of "name: value" fields`, field, key.Short())
		}
		data.ForEach(func(name, value gjson.Result) bool {
			if value.Type != gjson.String && value.Type != gjson.Null {
				err = doc.Field(field+"."+gjson.Escape(name.Str)).
					Errorf("%s.%s of %s must be text; put the value in quotes", field, name.Str, key.Short())
			}
			return err == nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
