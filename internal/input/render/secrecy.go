package render

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
)

// standIn replaces secrets in a second render. Whatever only the first one has
// was made of a secret, or generated, however the chart has encoded it.
const standIn = "davitstandin"

// A vocabulary is the words that are known not to be made of a secret.
type vocabulary map[string]bool

func wordsOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func (v vocabulary) add(texts ...string) {
	for _, word := range wordsOf(strings.Join(texts, " ")) {
		v[word] = true
	}
}

func (v vocabulary) covers(text string) bool {
	return !slices.ContainsFunc(wordsOf(text), func(word string) bool { return !v[word] })
}

func (v vocabulary) addChart(c *chart.Chart) {
	v.add(c.Name(), c.ChartFullPath())
	for _, file := range c.Templates {
		v.add(file.Name, string(file.Data))
	}
	for _, sub := range c.Dependencies() {
		v.addChart(sub)
	}
}

// terms are the stretches of a text between spaces, quotes and brackets.
var terms = regexp.MustCompile("[^\\s\"'`,(){}\\[\\]<>]+")

// secrecy is what one render has shown of a chart's secrets.
type secrecy struct {
	// secrets has the values of Secrets, and all that the chart has made of them or generated.
	secrets object.SecretValues
	public  vocabulary
}

// secrecyOf compares the files of a render with those that stand-ins give.
func (c *Chart) secrecyOf(files map[string]string, seen answers) secrecy {
	s := secrecy{secrets: seen.secretValues()}
	understood := true
	for name, text := range files {
		docs, err := manifest.Parse(name, []byte(text))
		understood = understood && (err == nil || isNotes(name))
		for _, doc := range docs {
			if doc.Kind() == object.Secret.Kind {
				s.secrets.LearnJSON(doc.JSON)
			}
		}
	}
	plain, known := maps.Clone(s.secrets), slices.Collect(maps.Keys(s.secrets))
	// If the stand-ins break the chart, only what it spells out is known to be harmless.
	s.public, _ = c.renderStandIns(seen, func(name, value string) bool {
		return !understood && !spellsOut(c.loaded, value) || isGivenSecret(name, value, known)
	})
	for name, text := range files {
		for _, term := range terms.FindAllString(plain.Mask(text), -1) {
			if isNotes(name) || s.public.covers(term) {
				continue
			}
			s.secrets[term] = true
			for _, word := range wordsOf(term) {
				if !s.public[word] {
					s.secrets[word] = true
				}
			}
		}
	}
	return s
}

var secretName = regexp.MustCompile(`(?i)(pass(word|wd|phrase)?|token|credentials?|(api|secret|private|access)_?key)$`)

// longValue is the length from which a value within a Secret's is no coincidence.
const longValue = 8

// isGivenSecret reports whether one of a chart's values goes into a Secret, or is named as if it should.
func isGivenSecret(name, value string, inSecrets []string) bool {
	line, _, _ := strings.Cut(strings.TrimSpace(value), "\n")
	return secretName.MatchString(name) || slices.ContainsFunc(inSecrets, func(secret string) bool {
		return secret == line || len(line) >= longValue && strings.Contains(secret, line)
	})
}

// renderStandIns renders without the Secrets that were looked up and the values that isSecret picks.
// It returns the words that are thus independent of them, and the error of the render.
func (c *Chart) renderStandIns(seen answers, isSecret func(name, value string) bool) (vocabulary, error) {
	public := vocabulary{}
	public.addChart(c.loaded)
	public.add(c.release.Name, c.release.Namespace, "true false null")
	top, err := c.topValues(seen.upgrade, true)
	if err != nil {
		return public, err
	}
	top["Values"] = withStandIns("", top["Values"], isSecret)
	raw, _ := json.Marshal(top["Values"]) // They came from JSON.
	eachText(gjson.ParseBytes(raw), func(value string) { public.add(value) })
	files, err := c.execute(context.Background(), top, seen.withStandIns)
	public.add(slices.Collect(maps.Values(files))...)
	return public, err
}

func withStandIns(name string, value any, isSecret func(name, value string) bool) any {
	switch value := value.(type) {
	case common.Values:
		return common.Values(fieldsWithStandIns(value, isSecret))
	case map[string]any:
		return fieldsWithStandIns(value, isSecret)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = withStandIns(name, item, isSecret)
		}
		return items
	case string:
		if value != "" && isSecret(name, value) {
			return standIn
		}
	case int64, float64, json.Number:
		// Small numbers steer templates, and hide nothing.
		if text, _ := json.Marshal(value); len(text) > 3 && isSecret(name, string(text)) {
			return int64(1111)
		}
	}
	return value
}

func fieldsWithStandIns(fields map[string]any, isSecret func(name, value string) bool) map[string]any {
	replaced := make(map[string]any, len(fields))
	for name, value := range fields {
		replaced[name] = withStandIns(name, value, isSecret)
	}
	return replaced
}

// templateWords are those of the commonest errors of Go's templates and of Helm.
const templateWords = `template execution parse error at in executing calling nil pointer evaluating interface can t evaluate field
	type string int int64 float64 bool map wrong for value expected got number of args want not defined function no associated with
	invalid incompatible types comparison range iterate over index out untyped`

var lineNumbers = regexp.MustCompile(`\.\w+:\d+(:\d+)?`)

// maskFailure keeps of a template's error only what is independent of the Secrets that it looked up, and of its values.
func (c *Chart) maskFailure(err error, seen answers) error {
	hasSecrets := len(seen.secrets()) > 0
	public, harmless := c.renderStandIns(seen, func(_, value string) bool {
		secret := !spellsOut(c.loaded, value)
		hasSecrets = hasSecrets || secret
		return secret
	})
	text := seen.secretValues().Mask(c.mask(err).Error())
	if !hasSecrets {
		return errors.New(text)
	}
	public.add(append(lineNumbers.FindAllString(text, -1), templateWords)...)
	if harmless != nil {
		public.add(harmless.Error())
	}
	return errors.New(terms.ReplaceAllStringFunc(text, func(term string) string {
		if public.covers(term) {
			return term
		}
		return object.Masked
	}))
}

// Mask takes out of a text, such as a server's error, the values of the chart's Secrets and all that any render has
// made of them. A nil chart has none.
func (c *Chart) Mask(text string) string {
	if c == nil {
		return text
	}
	for _, render := range c.renders {
		text = render().secrets.Mask(text)
	}
	return text
}
