package render

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	"helm.sh/helm/v4/pkg/ignore"
	"helm.sh/helm/v4/pkg/strvals"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// Chart is a Helm chart with its values. It can be rendered again without
// reading any file, which may have been a pipe.
type Chart struct {
	location     string
	loaded       *chart.Chart
	values       map[string]any
	release      common.ReleaseOptions
	capabilities *common.Capabilities
	cluster      Cluster
	findings     report.Findings
	// renders give the secrecy of each render so far. It takes another render, so it is worked out only when needed.
	renders []func() secrecy
}

func openChart(location string, spec appspec.Spec, cluster Cluster) (*Chart, error) {
	options := spec.Source.Helm
	values, err := withValues(map[string]any{}, options.Values)
	if err == nil {
		values, err = withValues(values, options.Overrides)
	}
	if err != nil {
		return nil, err
	}
	capabilities, err := helmCapabilities(options, cluster)
	if err != nil {
		return nil, err
	}
	loaded, err := loadChart(location, capabilities)
	if err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return nil, fmt.Errorf("chart %s: %w; check its dependencies", location, err)
	}
	return &Chart{
		location: location, loaded: loaded, values: values, capabilities: capabilities, cluster: cluster, findings: keepOffline(loaded),
		release: common.ReleaseOptions{Name: cmp.Or(options.Release, spec.Name), Namespace: cmp.Or(spec.Namespace, "default"), Revision: 1},
	}, nil
}

// Render does what `helm template --include-crds --dry-run=server` does.
func (c *Chart) Render(ctx context.Context, upgrade bool) (*Result, error) {
	top, err := c.topValues(upgrade, false)
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", c.location, c.mask(err))
	}
	seen := answers{upgrade: upgrade, byQuery: map[Query]Answer{}}
	files, err := c.execute(ctx, top, func(q Query) (map[string]any, error) {
		if _, asked := seen.byQuery[q]; !asked {
			seen.byQuery[q] = c.cluster.Lookup(ctx, q)
		}
		return seen.byQuery[q].forTemplate(q, false)
	})
	if err != nil {
		return nil, fmt.Errorf("render chart %s: %w; correct the template or its values", c.location, c.maskFailure(err, seen))
	}
	c.renders = append(c.renders, sync.OnceValue(func() secrecy { return c.secrecyOf(files, seen) }))
	result := &Result{Findings: c.findings, Chart: c, LookedUp: seen.secrets()}
	if err := result.addChartFiles(c.location, files); err != nil {
		return nil, errors.New(c.Mask(err.Error()))
	}
	isSecret := func(doc manifest.Document) bool { return doc.Kind() == object.Secret.Kind }
	result.HasSecrets = len(result.LookedUp) > 0 || slices.ContainsFunc(result.Documents, isSecret)
	return result, nil
}

// topValues returns all that templates see under the dot.
func (c *Chart) topValues(upgrade, skipSchema bool) (common.Values, error) {
	release := c.release
	release.IsInstall, release.IsUpgrade = !upgrade, upgrade
	return commonutil.ToRenderValuesWithSchemaValidation(c.loaded, c.values, release, c.capabilities, skipSchema)
}

// execute returns the text of the chart's templates and CRDs, by their file names.
func (c *Chart) execute(ctx context.Context, top common.Values, ask func(Query) (map[string]any, error)) (map[string]string, error) {
	lookup := func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		return ask(Query{apiVersion, kind, namespace, name})
	}
	files, err := engine.Engine{CustomTemplateFuncs: template.FuncMap{"lookup": lookup}}.RenderWithContext(ctx, c.loaded, top)
	if err != nil {
		return nil, err
	}
	for _, crd := range c.loaded.CRDObjects() {
		files[filepath.ToSlash(crd.Filename)] = string(crd.File.Data)
	}
	return files, nil
}

func isNotes(name string) bool { return path.Base(name) == "NOTES.txt" }

func loadChart(location string, capabilities *common.Capabilities) (*chart.Chart, error) {
	// Helm refuses any other file that is not regular, but opens this one unchecked.
	if err := manifest.CheckRegular(filepath.Join(location, ignore.HelmIgnore)); err != nil {
		return nil, err
	}
	loaded, err := loader.Load(location)
	if err != nil {
		return nil, fmt.Errorf("load chart %s: %w; check it with 'helm lint'", location, maskYAML(err))
	}
	about := loaded.Metadata
	if about.Type == "library" {
		return nil, fmt.Errorf("%s is a library chart, which has no objects; name a chart that uses it", location)
	}
	if about.KubeVersion != "" && !chartutil.IsCompatibleRange(about.KubeVersion, capabilities.KubeVersion.String()) {
		return nil, fmt.Errorf("chart %s needs Kubernetes %s, not %s; use another version of the chart", location, about.KubeVersion, capabilities.KubeVersion.Version)
	}
	for _, wanted := range about.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(c *chart.Chart) bool { return c.Name() == wanted.Name }) {
			return nil, fmt.Errorf("chart %s needs chart %q, which is not in its charts folder; run 'helm dependency build' first", location, wanted.Name)
		}
	}
	return loaded, nil
}

func helmCapabilities(options appspec.Helm, cluster Cluster) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(cmp.Or(options.KubeVersion, cluster.Version))
	if err != nil {
		return nil, fmt.Errorf("the Kubernetes version for the chart: %w; give one such as 1.34.0", err)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	capabilities.APIVersions = slices.Concat(cluster.APIVersions, options.APIVersions)
	return capabilities, nil
}

// withValues returns values with more settings over them.
func withValues(values map[string]any, settings appspec.Values) (map[string]any, error) {
	docs, err := manifest.ReadFiles(settings.Files)
	if err != nil {
		return nil, err
	}
	for _, doc := range docs {
		more, err := loader.LoadValues(bytes.NewReader(doc.JSON))
		if err != nil {
			return nil, doc.Errorf("%w", err)
		}
		values = loader.MergeMaps(values, more)
	}
	if err := cmp.Or(setValues(settings.Set, values, strvals.ParseInto), setValues(settings.SetString, values, strvals.ParseIntoString)); err != nil {
		return nil, err
	}
	for _, setting := range settings.SetFile {
		err := strvals.ParseIntoFile(setting, values, func(path []rune) (any, error) {
			content, err := manifest.ReadBytes(string(path))
			return string(content), err
		})
		if err != nil {
			return nil, fmt.Errorf("set a chart value from a file: %w", err)
		}
	}
	return values, nil
}

func setValues(settings []string, values map[string]any, parse func(string, map[string]any) error) error {
	for _, setting := range settings {
		// Helm's message may quote a part of the value, which may be a password.
		if parse(setting, values) != nil {
			name, _, _ := strings.Cut(setting, "=")
			return fmt.Errorf(`cannot set the chart value %q; write name=value, and \, for a comma in the value`, name)
		}
	}
	return nil
}

var remoteSchema = regexp.MustCompile(`(?i)"\$(ref|dynamicRef|recursiveRef)"\s*:\s*"[^#"]|"\$schema"\s*:\s*"([^"]*)"`)

// keepOffline drops the schemas that Helm would go and fetch a part of.
func keepOffline(c *chart.Chart) (findings report.Findings) {
	for _, match := range remoteSchema.FindAllSubmatch(c.Schema, -1) {
		if !bytes.Contains(match[2], []byte("://json-schema.org/")) {
			findings = append(findings, report.ValuesNotChecked.Newf("the values of chart %s were not checked, because its values.schema.json refers to other files", c.Name()))
			c.Schema = nil
			break
		}
	}
	for _, sub := range c.Dependencies() {
		findings = append(findings, keepOffline(sub)...)
	}
	return findings
}

func (r *Result) addChartFiles(location string, files map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if isNotes(name) {
			continue
		}
		_, inChart, _ := strings.Cut(name, "/")
		docs, err := manifest.Parse(filepath.Join(location, inChart)+" (rendered)", []byte(files[name]))
		if err != nil {
			return err
		}
		r.Documents = append(r.Documents, docs...)
	}
	return nil
}
