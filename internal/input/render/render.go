// Package render turns a source of manifests (files, a kustomization or a Helm
// chart) into documents. It reads only local files, and runs no other program.
package render

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// Cluster is what a chart may ask about the cluster that it is rendered for.
type Cluster struct {
	Version string
	// APIVersions has entries such as "apps/v1" and "apps/v1/Deployment".
	APIVersions []string
	// Lookup is the template function of that name.
	Lookup func(context.Context, Query) Answer
	// HasRelease makes the chart render as an upgrade, and not as an installation.
	HasRelease bool
}

// Result is a rendered source.
type Result struct {
	Documents []manifest.Document
	Findings  report.Findings
	// Chart is set if the source is one.
	Chart *Chart
	// LookedUp are the Secrets that the chart has read. HasSecrets says that it has read or rendered some.
	LookedUp   []*object.Object
	HasSecrets bool
}

// App renders an app's source. It calls cluster only for a chart.
func App(ctx context.Context, spec appspec.Spec, cluster func() (Cluster, error)) (*Result, error) {
	source := spec.Source
	if info, err := os.Stat(source.Path); source.Recursive && err == nil &&
		(!info.IsDir() || len(source.Files) > 0 || chartPath(source) != "" || kustomizationRoot(source.Path) != "") {
		return nil, report.Errorf("%s itself says which manifests it has; leave out %s, which is for plain folders",
			source.Path, report.Setting("recursive"))
	}
	if chart := chartPath(source); chart != "" {
		target, err := cluster()
		if err != nil {
			return nil, err
		}
		loaded, err := openChart(chart, spec, target)
		if err != nil {
			return nil, err
		}
		return loaded.Render(ctx, target.HasRelease)
	}
	if HasValues(source.Helm) {
		return nil, fmt.Errorf("%s is not a Helm chart, so it takes no values; name the folder that holds Chart.yaml", source.Path)
	}
	if dir := kustomizationRoot(source.Path); dir != "" {
		return kustomization(dir, source)
	}
	return plainFiles(source)
}

// HasValues reports whether anything is set that only a chart could use.
func HasValues(h appspec.Helm) bool {
	return h.Release != "" || !h.Values.IsZero() || !h.Overrides.IsZero()
}

func chartPath(source appspec.Source) string {
	path := strings.ToLower(source.Path)
	switch {
	case source.Helm.Chart != "":
		return source.Helm.Chart
	case strings.HasSuffix(path, ".tgz"), strings.HasSuffix(path, ".tar.gz"), isChart(source.Path):
		return source.Path
	case filepath.Base(source.Path) == chartFile:
		return filepath.Dir(source.Path)
	}
	return ""
}

const chartFile = "Chart.yaml"

func isChart(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, chartFile))
	return err == nil
}

func plainFiles(source appspec.Source) (*Result, error) {
	result := &Result{}
	files := source.Files
	if len(files) == 0 {
		files = []string{source.Path}
		if info, err := os.Stat(source.Path); err == nil && info.IsDir() {
			if files, err = result.folder(source.Path, source.Recursive); err != nil {
				return nil, err
			}
		}
	}
	var err error
	result.Documents, err = manifest.ReadFiles(files)
	return result, err
}

// folder lists the manifests in dir. It warns of those that it passes over,
// since a prune would take them for removed.
func (r *Result) folder(dir string, recursive bool) ([]string, error) {
	files, folders, err := manifest.ListFolder(dir)
	if err != nil {
		return nil, err
	}
	if !recursive {
		if folders = slices.DeleteFunc(folders, func(sub string) bool { return !holdsManifests(sub) }); len(folders) > 0 {
			r.Findings = append(r.Findings, report.SubfoldersNotRead.Newf("the files in %s were not read", report.Some(folders, 3)).
				Remedyf("give %s to include them", report.Setting("recursive")))
		}
		return files, nil
	}
	for _, sub := range folders {
		if isChart(sub) || kustomizationRoot(sub) != "" {
			return nil, fmt.Errorf("%s is a chart or a kustomization, not plain manifests; sync it as an app of its own", sub)
		}
		more, err := r.folder(sub, true)
		if err != nil {
			return nil, err
		}
		files = append(files, more...)
	}
	return files, nil
}

func holdsManifests(dir string) bool {
	files, folders, _ := manifest.ListFolder(dir)
	return len(files) > 0 || slices.ContainsFunc(folders, holdsManifests)
}
