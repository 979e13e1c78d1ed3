// Package pipecd turns PipeCD's app.pipecd.yaml, and the pipecd.dev/
// annotations on manifests, into davit's own description of an app.
package pipecd

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

const (
	group      = "pipecd.dev"
	apiVersion = group + "/v1beta1"
	kind       = "KubernetesApp"
)

var fileName = regexp.MustCompile(`(?i)(\.pipecd|^\.pipe)\.(ya?ml|json)$`)

// IsDefinition reports whether a document is for PipeCD and not for the cluster.
func IsDefinition(doc manifest.Document) bool { return doc.APIVersion() == apiVersion }

// Find returns the definition file that path is or holds, or "" if there is none.
func Find(path string) (string, error) {
	if fileName.MatchString(filepath.Base(path)) {
		return path, nil
	}
	entries, _ := os.ReadDir(path) // Whoever reads the manifests reports a bad path.
	var found []string
	for _, entry := range entries {
		if name := entry.Name(); fileName.MatchString(name) && (name[0] != '.' || strings.HasPrefix(strings.ToLower(name), ".pipe.")) {
			found = append(found, filepath.Join(path, name))
		}
	}
	switch len(found) {
	case 0:
		return "", nil
	case 1:
		return found[0], manifest.CheckRegular(found[0])
	default:
		return "", fmt.Errorf("%s holds several apps; name one of %s", path, strings.Join(found, ", "))
	}
}

// IsDefinitionFile reports whether path is named as a definition file is.
func IsDefinitionFile(path string) bool { return fileName.MatchString(filepath.Base(path)) }

// Load reads a definition file.
func Load(path string) (appspec.Spec, error) {
	docs, err := manifest.ReadFile(path)
	if err != nil {
		return appspec.Spec{}, err
	}
	if len(docs) != 1 {
		return appspec.Spec{}, fmt.Errorf("%s holds %d documents; it must hold one %s, with the manifests in other files", path, len(docs), kind)
	}
	doc := docs[0]
	if doc.APIVersion() != apiVersion || doc.Kind() != kind {
		return appspec.Spec{}, doc.Errorf("found apiVersion %q and kind %q; davit syncs only apiVersion %s, kind %s", doc.APIVersion(), doc.Kind(), apiVersion, kind)
	}
	var f file
	if err := doc.Decode(&f); err != nil {
		return appspec.Spec{}, err
	}
	spec := appspec.Spec{
		Name:            f.Spec.Name,
		Namespace:       f.Spec.Input.Namespace,
		CreateNamespace: f.Spec.Input.AutoCreateNamespace,
		Prune:           f.Spec.QuickSync.Prune,
	}
	var sourceErr, ignoreErr, rolloutErr error
	spec.Source, sourceErr = f.Spec.Input.source(doc.Field("spec.input"), filepath.Dir(path))
	spec.Ignore, ignoreErr = ignoredFields(doc.Field("spec.driftDetection.ignoreFields"), f.Spec.DriftDetection.IgnoreFields)
	spec.Rollout, rolloutErr = f.rollout(doc.Field("spec"))
	return spec, errors.Join(refuseUnsupported(doc), sourceErr, ignoreErr, rolloutErr)
}

var unsupportedFields = []struct{ path, advice string }{
	{"spec.encryption", "only PipeCD's agent has the key; supply those Secrets another way"},
	{"spec.attachment", "put the files into the manifests, with a configMapGenerator for example"},
	{"spec.resourceRoutes", "make one app for each cluster"},
	{"spec.plugins", "move the settings to spec.input"},
	{"spec.input.helmChart.gitRemote", "clone the chart and set only helmChart.path"},
	{"spec.input.helmChart.repository", "fetch the chart with 'helm pull' and set only helmChart.path"},
}

func refuseUnsupported(doc manifest.Document) error {
	var errs []error
	for _, unsupported := range unsupportedFields {
		if field := doc.Field(unsupported.path); isSet(field) {
			errs = append(errs, field.Errorf("%s is not supported; %s", unsupported.path, unsupported.advice))
		}
	}
	return errors.Join(errs...)
}

func isSet(field manifest.Document) bool {
	return !slices.Contains([]string{"null", "{}", "[]", `""`}, string(field.JSON))
}

func (in input) source(doc manifest.Document, dir string) (appspec.Source, error) {
	var irregular []error
	local := func(paths ...string) (joined []string) {
		for _, path := range paths {
			if path = filepath.FromSlash(path); !filepath.IsAbs(path) {
				path = filepath.Join(dir, path)
			}
			joined, irregular = append(joined, path), append(irregular, manifest.CheckRegular(path))
		}
		return joined
	}
	options := in.HelmOptions
	source := appspec.Source{Path: dir, Files: local(in.Manifests...), Helm: appspec.Helm{
		Release: options.ReleaseName, Values: appspec.Values{Files: local(options.ValueFiles...)},
		KubeVersion: options.KubeVersion, APIVersions: options.APIVersions,
	}}
	if in.HelmChart.Path != "" {
		source.Helm.Chart = local(in.HelmChart.Path)[0]
	}
	for _, name := range slices.Sorted(maps.Keys(options.SetValues)) {
		source.Helm.Values.Set = append(source.Helm.Values.Set, name+"="+options.SetValues[name])
	}
	for _, name := range slices.Sorted(maps.Keys(options.SetFiles)) {
		source.Helm.Values.SetFile = append(source.Helm.Values.SetFile, name+"="+filepath.ToSlash(local(options.SetFiles[name])[0]))
	}
	for _, name := range slices.Sorted(maps.Keys(in.KustomizeOptions)) {
		switch name {
		case "load-restrictor", "load_restrictor":
			source.LoadOutsideRoot = strings.HasSuffix(strings.ToLower(in.KustomizeOptions[name]), "none")
		case "reorder": // Objects are applied in dependency order, whatever theirs.
		default:
			return source, doc.Field("kustomizeOptions").Errorf("the kustomize option %q is not supported; pipe 'kustomize build' into 'davit sync -'", name)
		}
	}
	return source, errors.Join(irregular...)
}

var coreVersion = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)

// ignoredFields reads "apps/v1:Deployment:shop:web#spec.replicas", and the
// newer agent's form, which has the group alone.
func ignoredFields(doc manifest.Document, entries []string) ([]appspec.IgnoredField, error) {
	var fields []appspec.IgnoredField
	for i, entry := range entries {
		key, path, _ := strings.Cut(entry, "#")
		parts := strings.SplitN(key, ":", 4)
		if len(parts) != 4 || parts[1] == "" || parts[3] == "" || path == "" {
			return nil, doc.Field(strconv.Itoa(i)).Errorf("cannot read the ignored field %q; write apiVersion:kind:namespace:name#path", entry)
		}
		apiGroup, _, _ := strings.Cut(parts[0], "/")
		if coreVersion.MatchString(apiGroup) {
			apiGroup = ""
		}
		fields = append(fields, appspec.IgnoredField{
			Kind: schema.GroupKind{Group: apiGroup, Kind: parts[1]}, Namespace: parts[2], Name: parts[3], Path: path,
		})
	}
	return fields, nil
}

// Directives reads an object's annotations. As in PipeCD, an order that is not
// a whole number counts as 0; a finding says so.
func Directives(o *object.Object) (directives appspec.Directives, findings report.Findings) {
	annotations := o.Annotations()
	if order, ok := annotations[group+"/order"]; ok {
		var err error
		if directives.Order, err = strconv.Atoi(order); err != nil {
			directives.Order = 0
			findings = append(findings, report.OrderInvalid.On(o.Key, "%s/order of %s is not a whole number, and counts as 0", group, o.Key.Short()))
		}
	}
	switch {
	case annotations[group+"/force-sync-by-replace"] == "enabled":
		directives.Method = appspec.Recreate
	case annotations[group+"/sync-by-replace"] == "enabled":
		directives.Method = appspec.Overwrite
	}
	directives.IgnoreDrift = annotations[group+"/ignore-drift-detection"] == "true"
	return directives, findings
}
