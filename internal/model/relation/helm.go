package relation

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/release"
)

// InRelease leads from the record of a Helm release to each object that it installed.
var InRelease = &Rule{Forward: true, ForwardReason: "installed by"}

// A Release identifies a Helm release.
type Release struct{ Namespace, Name string }

// ReleaseOf returns the release that Helm has marked o as part of, or zero.
func ReleaseOf(o *object.Object) Release {
	return Release{strings.Clone(o.Annotation("meta.helm.sh/release-namespace")), strings.Clone(o.Annotation("meta.helm.sh/release-name"))}
}

// RecordedRelease returns the release of which o records a current revision, if it does.
func RecordedRelease(o *object.Object) (Release, bool) {
	status := o.Labels["status"]
	return Release{o.Key.Namespace, o.Labels["name"]}, release.IsRecord(o) && status != "superseded" && status != "uninstalled"
}

// releaseContents is the part of a record that names objects.
type releaseContents struct {
	Manifest string `json:"manifest"`
	Chart    struct {
		Files []struct {
			Name string `json:"name"`
			Data []byte `json:"data"`
		} `json:"files"`
	} `json:"chart"`
}

// Installed returns references to the objects in the manifest of a release's
// record, and to the definitions in its chart's crds folder.
func Installed(record *object.Object, catalog *object.Catalog) ([]Reference, error) {
	text, err := release.Unpack(record)
	if err != nil {
		return nil, err
	}
	var contents releaseContents
	if err := json.Unmarshal(text, &contents); err != nil {
		return nil, err
	}
	manifests := []string{contents.Manifest}
	for _, file := range contents.Chart.Files {
		if strings.HasPrefix(file.Name, "crds/") && (strings.HasSuffix(file.Name, "ml") || strings.HasSuffix(file.Name, ".json")) {
			manifests = append(manifests, string(file.Data))
		}
	}
	var all []Reference
	for _, manifest := range manifests {
		heads, err := readHeads(manifest)
		if err != nil {
			return nil, fmt.Errorf("its manifest: %w", err)
		}
		for _, h := range heads {
			namespace := h.Metadata.Namespace
			if namespace == "" {
				namespace = record.Key.Namespace
			}
			if to, ok := target(catalog, schema.FromAPIVersionAndKind(h.APIVersion, h.Kind).GroupKind(), namespace, h.Metadata.Name); ok {
				all = append(all, Reference{To: to, Rule: InRelease})
			}
		}
	}
	return all, nil
}

// head is what identifies an object in a manifest, or a list of them.
type head struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name      string `yaml:"name"`
		Namespace string `yaml:"namespace"`
	} `yaml:"metadata"`
	Items []head `yaml:"items"`
}

// readHeads is as lenient as Helm, whose charts often repeat a key.
func readHeads(manifest string) (heads []head, err error) {
	documents := yaml.NewDecoder(strings.NewReader(manifest))
	for {
		var h head
		if err := documents.Decode(&h); errors.Is(err, io.EOF) {
			return heads, nil
		} else if err != nil {
			return nil, err
		}
		for _, h := range append(h.Items, h) {
			if h.Kind != "" && h.Metadata.Name != "" {
				heads = append(heads, h)
			}
		}
	}
}
