package render

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/manifest"
)

// kustomization does what `kustomize build` does, with plugins and Helm off.
func kustomization(dir string, source appspec.Source) (*Result, error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified
	if source.LoadOutsideRoot {
		options.LoadRestrictions = types.LoadRestrictionsNone
	}
	// A relative path could be taken for the address of a repository.
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	files := &localFiles{FileSystem: filesys.MakeFsOnDisk(), kustomizations: map[string]bool{}, manifests: map[string]bool{}}
	built, err := krusty.MakeKustomizer(options).Run(files, root)
	if files.refusal != nil {
		return nil, files.refusal
	}
	if err != nil {
		return nil, fmt.Errorf("build kustomization %s: %w; check it with 'kubectl kustomize'", dir, maskBuild(err, files.read))
	}
	text, err := built.AsYaml()
	if err != nil {
		return nil, fmt.Errorf("build kustomization %s: %w", dir, maskBuild(err, files.read))
	}
	docs, err := manifest.Parse(dir+" (kustomize output)", text)
	return &Result{Documents: docs}, err
}

func isKustomization(path string) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		return strings.EqualFold(name, filepath.Base(path))
	})
}

// kustomizationIn returns the path of dir's kustomization file, or "".
func kustomizationIn(dir string) string {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() && isKustomization(entry.Name()) {
			return filepath.Join(dir, entry.Name())
		}
	}
	return ""
}

// kustomizationRoot returns the folder to build if path is, or holds, a kustomization file.
func kustomizationRoot(path string) string {
	switch {
	case kustomizationIn(path) != "":
		return path
	case isKustomization(path) && kustomizationIn(filepath.Dir(path)) != "":
		return filepath.Dir(path)
	}
	return ""
}

// localFiles is the disk as kustomize sees it. Kustomize has no switch for
// downloads and git clones, so each file is checked for addresses on its way
// in. Manifests are also brought to UTF-8, while generators' data is left alone.
type localFiles struct {
	filesys.FileSystem
	// manifests has the paths that kustomizations name as YAML.
	kustomizations, manifests map[string]bool
	// refusal is kept here because kustomize hides some errors behind others.
	refusal error
	// read has the documents so far, whose secrets an error must not show.
	read []manifest.Document
}

// actual finds a kustomization file whose name is in another letter case.
func actual(path string) string {
	if filepath.Base(path) != konfig.DefaultKustomizationFileName() {
		return path
	}
	found := kustomizationIn(filepath.Dir(path))
	if found == "" || slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(found)) {
		return path
	}
	return found
}

func (f *localFiles) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	dir, name, err := f.FileSystem.CleanedAbs(actual(path))
	if err == nil && name != "" && isKustomization(path) {
		f.kustomizations[dir.Join(name)] = true // under its real name, if it is a link
	}
	return dir, name, err
}

func (f *localFiles) ReadFile(path string) ([]byte, error) {
	path = actual(path)
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return f.FileSystem.ReadFile(path) // for the error that kustomize expects
	}
	if err := manifest.CheckRegular(path); err != nil {
		f.refusal = cmp.Or(f.refusal, err)
		return nil, err
	}
	data, err := manifest.ReadBytes(path)
	f.kustomizations[path] = f.kustomizations[path] || isKustomization(path)
	if err == nil && (f.kustomizations[path] || f.manifests[path]) {
		data, err = f.admit(path, data)
	}
	if err != nil && f.refusal == nil {
		f.refusal = err
	}
	return data, err
}

func (f *localFiles) admit(path string, data []byte) ([]byte, error) {
	text, err := manifest.Text(path, data)
	if err != nil {
		return nil, err
	}
	docs, err := manifest.Parse(path, text)
	if err != nil {
		return nil, err
	}
	f.read = append(f.read, docs...)
	for _, doc := range docs {
		if f.kustomizations[path] || doc.APIVersion() == konfig.BuiltinPluginApiVersion {
			if err := f.references(doc, filepath.Dir(path), "", gjson.ParseBytes(doc.JSON)); err != nil {
				return nil, err
			}
		}
	}
	return text, nil
}

// reference is what a field of a kustomization, or of a built-in plugin, names.
type reference int

const (
	dataFile reference = iota + 1
	manifestFile
	manifestOrFolder
	// noReference is a map of the user's own names.
	noReference
)

var referenceFields = map[string]reference{
	"resources": manifestOrFolder, "bases": manifestOrFolder, "components": manifestOrFolder,
	"generators": manifestOrFolder, "transformers": manifestOrFolder, "validators": manifestOrFolder,
	"path": manifestFile, "paths": manifestFile, "patchesstrategicmerge": manifestFile,
	"crds": manifestFile, "configurations": manifestFile, "targetfilepath": manifestFile,
	"files": dataFile, "envs": dataFile, "env": dataFile,
	"commonannotations": noReference, "commonlabels": noReference, "annotations": noReference, "labels": noReference,
}

var (
	webAddress = regexp.MustCompile(`(?i)(^|=)https?:`)
	gitAddress = regexp.MustCompile(`(?i)^(git::|ssh://|file://|github\.com[:/]|[a-z][a-z0-9-]*@)`)
)

// references checks every path below value, which is in the named field.
func (f *localFiles) references(doc manifest.Document, dir, field string, value gjson.Result) (err error) {
	kind := referenceFields[strings.ToLower(field)]
	if value.Type == gjson.JSON && kind != noReference {
		value.ForEach(func(key, item gjson.Result) bool {
			if value.IsObject() {
				field = key.Str
			}
			err = f.references(doc, dir, field, item)
			return err == nil
		})
		return err
	}
	if kind == 0 || kind == noReference {
		return nil
	}
	if inline, _ := manifest.Parse(doc.File, []byte(value.Str)); kind == manifestOrFolder && len(inline) > 0 {
		_, err := f.admit(doc.File, []byte(value.Str))
		return err
	}
	if !strings.Contains(value.Str, "\n") && webAddress.MatchString(value.Str) || kind == manifestOrFolder && gitAddress.MatchString(value.Str) {
		return manifest.Position{File: doc.File}.Errorf("%s names a remote address, and davit reads only local files; "+
			"copy it here with 'kustomize localize', or pipe 'kubectl kustomize' into 'davit sync -'", field)
	}
	path := value.Str
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil && kind != dataFile {
		f.manifests[path], f.manifests[target] = true, true
	}
	return nil
}
