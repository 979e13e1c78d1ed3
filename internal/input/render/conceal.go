package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"davit.dev/davit/internal/model/object"
)

// openFields are those in which Kubernetes has a name, a size or a word of its own, and no chart puts a secret.
var openFields = regexp.MustCompile(`^(apiVersion|kind|name|namespace|uid|image|replicas|cpu|memory|storage|type|protocol|` +
	`[a-z]*[pP]ort|[a-zA-Z]+(Policy|Seconds|Mode)|terminationMessagePath|schedulerName|maxSurge|maxUnavailable|sessionAffinity)$`)

// Conceal masks, in the two sides of an object's diff, each line that is not known to be independent of the chart's
// secrets. That covers what an earlier render has left in the live object; hadSecrets says that it had some.
// Either side may be nil, and so may the chart.
func (c *Chart) Conceal(before, after *object.Object, hadSecrets bool) (_, _ *object.Object, err error) {
	if c == nil {
		return before, after, nil
	}
	latest := c.renders[len(c.renders)-1]()
	if len(latest.secrets) == 0 && !hadSecrets {
		return before, after, nil
	}
	sides, current := []*object.Object{after, before}, map[string]bool{}
	for i, o := range sides {
		// A diff masks a Secret's values by itself.
		if o == nil || o.Key.Is(object.Secret) {
			continue
		}
		u, err := o.Unstructured()
		if err != nil {
			return nil, nil, err
		}
		editLines(nil, u.Object, func(path []string, line string) string {
			// The mark keeps a change in sight where both sides are masked.
			place, shown := path[len(path)-1]+"\n"+line, latest.conceal(path, line)
			if i == 0 {
				current[place] = true
			} else if shown != line && after != nil && !current[place] {
				shown += " (before)"
			}
			return shown
		})
		if sides[i], err = object.From(u.Object); err != nil {
			return nil, nil, err
		}
	}
	return sides[1], sides[0], nil
}

// MaskStored is Mask for a text that may quote manifests of an earlier render. Nothing tells which of their
// free-form values were made of secrets, so all go that are not known to be harmless. The chart may be nil.
func (c *Chart) MaskStored(text string, stored []*object.Object) string {
	secrets, open := object.SecretValues{}, vocabulary{}
	var lines []string
	for _, o := range stored {
		secrets.Learn(o)
		u, err := o.Unstructured()
		if err != nil {
			return object.Masked
		}
		editLines(nil, u.Object, func(path []string, line string) string {
			if isOpen(path) {
				open.add(line)
			} else {
				// A short part of a line is as likely to be a word of the message.
				parts := slices.DeleteFunc(terms.FindAllString(line, -1), func(term string) bool { return len(term) < longValue })
				lines = append(append(lines, line), parts...)
			}
			return line
		})
	}
	for _, line := range lines {
		if !open.covers(line) && (c == nil || !c.renders[len(c.renders)-1]().public.covers(line)) {
			secrets.Add(line)
		}
	}
	return c.Mask(secrets.Mask(text))
}

func isOpen(path []string) bool {
	isFreeText := slices.Contains([]string{"data", "binaryData", "stringData"}, path[0]) || slices.Contains(path, "annotations")
	return !isFreeText && openFields.MatchString(path[len(path)-1])
}

func (s secrecy) conceal(path []string, line string) string {
	if isOpen(path) || s.public.covers(line) {
		return line
	}
	if masked := s.secrets.Mask(line); s.public.covers(masked) {
		return masked
	}
	return object.Masked
}

// editLines passes each line of each text and long number below value through edit, with the names that lead to it.
func editLines(path []string, value any, edit func(path []string, line string) string) any {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			value[name] = editLines(append(slices.Clip(path), name), field, edit)
		}
	case []any:
		for i, item := range value {
			value[i] = editLines(path, item, edit)
		}
	case string:
		lines := strings.Split(value, "\n")
		for i, line := range lines {
			lines[i] = edit(path, line)
		}
		return strings.Join(lines, "\n")
	case int64, float64:
		if text := fmt.Sprint(value); len(text) > 3 {
			if edited := edit(path, text); edited != text {
				return edited
			}
		}
	}
	return value
}
