package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
)

// yamlQuotes are where the YAML parsers of Helm and kustomize repeat their input.
var yamlQuotes = regexp.MustCompile("(unknown anchor |cannot unmarshal !!\\w+ |cannot decode !!\\w+ |invalid map key: )('[^']*'|`[^`]*`|map\\[.*)")

// maskYAML takes out of a library's error what its parser has quoted, which may be a password.
func maskYAML(err error) error {
	return errors.New(yamlQuotes.ReplaceAllString(err.Error(), "${1}"+object.Masked))
}

// mask takes the chart's values out of an error of its schema or templates.
// Until it renders, nothing tells which of them go into Secrets.
func (c *Chart) mask(err error) error {
	values, _ := commonutil.CoalesceValues(c.loaded, c.values) // That may be what failed.
	raw, _ := json.Marshal([]any{values, c.values})            // They came from JSON.
	secrets := object.SecretValues{}
	eachText(gjson.ParseBytes(raw), func(value string) {
		if !spellsOut(c.loaded, value) {
			secrets.Add(value)
		}
	})
	return maskYAML(errors.New(secrets.Mask(err.Error())))
}

func eachText(value gjson.Result, visit func(string)) {
	switch value.Type {
	case gjson.JSON:
		value.ForEach(func(_, item gjson.Result) bool {
			eachText(item, visit)
			return true
		})
	case gjson.String, gjson.Number:
		visit(value.String())
	}
}

// spellsOut reports whether a word is the chart's own, which its messages need.
func spellsOut(c *chart.Chart, word string) bool {
	return strings.Contains(c.Name(), word) || bytes.Contains(c.Schema, []byte(`"`+word+`"`)) ||
		slices.ContainsFunc(c.Templates, func(f *common.File) bool {
			return strings.Contains(f.Name, word) || bytes.Contains(f.Data, []byte(word))
		}) ||
		slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return spellsOut(sub, word) })
}

// maskBuild takes out of kustomize's error the values of the Secrets that the
// documents which it has read hold, generate or patch.
func maskBuild(err error, read []manifest.Document) error {
	secrets := object.SecretValues{}
	for _, doc := range read {
		root := gjson.ParseBytes(doc.JSON)
		generators := root.Get("secretGenerator").Array()
		switch doc.Kind() {
		case object.Secret.Kind:
			secrets.LearnJSON(doc.JSON)
		case "SecretGenerator":
			generators = append(generators, root)
		}
		for _, generator := range generators {
			eachText(generator.Get("literals"), func(pair string) { addPair(secrets, pair) })
			eachText(generator.Get("[envs,env]"), func(name string) { addEnvFile(secrets, filepath.Join(filepath.Dir(doc.File), name)) })
		}
		for _, patch := range root.Get("[patches,patchesJson6902,patchesStrategicMerge].@flatten").Array() {
			// The text may not parse, so all its lines are taken for values.
			if text := patch.Get("patch").Str + patch.Str; strings.Contains(patch.Raw, object.Secret.Kind) {
				secrets.Add(text)
			}
		}
	}
	return maskYAML(errors.New(secrets.Mask(err.Error())))
}

func addEnvFile(secrets object.SecretValues, path string) {
	if manifest.CheckRegular(path) != nil {
		return
	}
	text, _ := manifest.ReadBytes(path) // What cannot be read cannot have been quoted.
	for line := range strings.Lines(string(text)) {
		addPair(secrets, line)
	}
}

// addPair adds the value of name=value, or all of what lacks the sign.
func addPair(secrets object.SecretValues, pair string) {
	secrets.Add(pair[strings.Index(pair, "=")+1:])
}
