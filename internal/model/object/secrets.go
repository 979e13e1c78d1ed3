package object

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
)

const (
	// Masked stands in for a value that must not be shown.
	Masked = "***"
	// shortValue is the length below which a value is masked only in quotes, or "1" and "no" would garble all text.
	shortValue = 4
	// quotingDepth is how often a value may have been quoted: in JSON, in an annotation, in a message.
	quotingDepth = 3
)

// What a Secret shows. Any other field may be a misspelt or misplaced data or stringData.
var (
	openFields   = []string{"apiVersion", "kind", "metadata", "type", "immutable"}
	openMetadata = []string{
		"name", "generateName", "namespace", "labels", "annotations", "ownerReferences", "finalizers", "uid", "resourceVersion",
		"generation", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields",
	}
	// copyingAnnotations hold a copy of a Secret's values.
	copyingAnnotations = []string{corev1.LastAppliedConfigAnnotation, "kapp.k14s.io/original", "openshift.io/token-secret.value"}
)

// SecretValues takes the values of Secrets out of text that others wrote, such
// as a server's error. It knows each in plain, base64 and quoted form.
type SecretValues map[string]bool

// Learn adds an object's values, if it is a Secret.
func (v SecretValues) Learn(o *Object) {
	if o.Key.Is(Secret) {
		v.LearnJSON(o.Raw)
	}
}

// LearnJSON adds the values in a Secret, however malformed, or in a patch of one.
func (v SecretValues) LearnJSON(raw []byte) {
	root := gjson.ParseBytes(raw)
	if !root.IsArray() {
		v.walk(nil, root)
		return
	}
	for _, operation := range root.Array() {
		path := strings.Split(operation.Get("path").Str, "/")[1:]
		for i := range path {
			path[i] = strings.ReplaceAll(path[i], "~1", "/")
		}
		v.walk(path, operation.Get("value"))
	}
}

func (v SecretValues) walk(path []string, value gjson.Result) {
	switch {
	case value.Type == gjson.JSON:
		value.ForEach(func(name, item gjson.Result) bool {
			if isRunTogether(name.Str) && isConcealed(path) {
				v.Add(name.Str)
			}
			v.walk(append(slices.Clip(path), name.Str), item)
			return true
		})
	case !isConcealed(path) || value.Type == gjson.Null:
	case path[0] == "metadata" && gjson.Get(value.Str, "kind").Exists():
		v.LearnJSON([]byte(value.Str))
	default:
		v.Add(value.String())
	}
}

// isConcealed reports whether what is at a path of a Secret may be one of its values.
func isConcealed(path []string) bool {
	switch {
	case len(path) == 0:
		return false
	case path[0] != "metadata" || len(path) == 1:
		return !slices.Contains(openFields, path[0])
	case path[1] == "annotations" && len(path) > 2:
		return slices.Contains(copyingAnnotations, path[2])
	}
	return !slices.Contains(openMetadata, path[1])
}

// isRunTogether reports whether a name has taken in its value, as in {pin:1234}.
func isRunTogether(name string) bool { return strings.ContainsAny(name, ":=") }

// Add adds one value, which may be plain or in base64.
func (v SecretValues) Add(value string) {
	forms := []string{value, base64.StdEncoding.EncodeToString([]byte(value))}
	if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
		forms = append(forms, string(plain))
	}
	for _, form := range forms {
		// Output indents a value of several lines, so each line counts by itself.
		for line := range strings.Lines(form) {
			v.addQuoted(strings.TrimSpace(line), quotingDepth)
		}
	}
}

func (v SecretValues) addQuoted(text string, depth int) {
	if text == "" {
		return
	}
	v[text] = true
	asJSON, _ := json.Marshal(text) // Any string can be marshalled.
	for _, quoted := range []string{string(asJSON), strconv.Quote(text)} {
		if inner := quoted[1 : len(quoted)-1]; depth > 0 && inner != text {
			v.addQuoted(inner, depth-1)
		}
	}
}

// Mask returns text without the values.
func (v SecretValues) Mask(text string) string {
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(v), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		if len(value) >= shortValue {
			pairs = append(pairs, value, Masked)
			continue
		}
		for _, around := range [][2]string{{`"`, `"`}, {`"`, `\`}, {`'`, `'`}, {"`", "`"}, {"Value:", "}"}} {
			pairs = append(pairs, around[0]+value+around[1], around[0]+Masked+around[1])
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// dumps are how Go and the API server print a whole object, or bytes.
var dumps = regexp.MustCompile(`"(\{|map\[)(\\.|[^"\\])*"|map\[.*\]|\[\]byte\{[^}]*\}|\[(\d{1,3} )+\d{1,3}\]`)

// MaskMessage is Mask for a message about a Secret. It also takes out whole
// objects that the message quotes, which may hold values that were never learnt.
func (v SecretValues) MaskMessage(message string) string {
	return v.Mask(dumps.ReplaceAllLiteralString(message, Masked))
}

// maskFields masks the values of two versions of a decoded Secret, or of the
// maps at a path of it, in a way that still shows which of them changed.
func maskFields(path []string, before, after map[string]any) {
	for _, name := range namesIn(before, after) {
		at := append(slices.Clip(path), name)
		oldMap, wasMap := before[name].(map[string]any)
		newMap, isMap := after[name].(map[string]any)
		switch {
		case isRunTogether(name) && isConcealed(at):
			mask(name, before, after)
			for _, side := range []map[string]any{before, after} {
				if value, found := side[name]; found {
					delete(side, name)
					side[name[:strings.IndexAny(name, ":=")+1]+Masked] = value
				}
			}
		case (wasMap || before[name] == nil) && (isMap || after[name] == nil):
			maskFields(at, oldMap, newMap)
		case isConcealed(at):
			mask(name, before, after)
		}
	}
}
