package settings

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"davit.dev/davit/api/v1alpha1"
)

// Text returns the fields of t that are set, by the names of their flags. It is
// the form in which a record stores them and a report shows them.
func Text(t v1alpha1.Transfer) map[string]string {
	texts := map[string]string{}
	for name, f := range fieldsOf(&t) {
		if text, isSet := f.get(); isSet {
			texts[name] = text
		}
	}
	return texts
}

// Parse is the inverse of Text, and reads MTC's settings too. It takes an empty text for the default, where that is no value.
func Parse(texts map[string]string) (t v1alpha1.Transfer, _ error) {
	fields := fieldsOf(&t)
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		f, known := fields[name]
		if !known {
			return t, fmt.Errorf("there is no setting %q; see `davit migrate plan --help`", name)
		}
		if text := strings.TrimSpace(texts[name]); text != "" || f.example == "" {
			if f.set(text) != nil {
				return t, fmt.Errorf("--%s cannot be %q: give %s", name, text, f.example)
			}
		}
	}
	return t, nil
}

// A field reads and writes one setting as text.
type field struct {
	get func() (text string, isSet bool)
	set func(text string) error
	// example says what a valid text looks like, unless any is.
	example string
}

func fieldsOf(t *v1alpha1.Transfer) map[string]field {
	return map[string]field{
		"endpoint-type":    plain(&t.EndpointType),
		"endpoint-address": plain(&t.EndpointAddress),

		"rsync-opt-archive":   boolean(&t.RsyncOptArchive),
		"rsync-opt-partial":   boolean(&t.RsyncOptPartial),
		"rsync-opt-delete":    boolean(&t.RsyncOptDelete),
		"rsync-opt-hardlinks": boolean(&t.RsyncOptHardlinks),
		"rsync-opt-bwlimit":   optional(&t.RsyncOptBwlimit, parseInt, "a whole number"),
		"rsync-opt-info":      optional(&t.RsyncOptInfo, asIs, ""),
		"rsync-opt-extras":    optional(&t.RsyncOptExtras, asIs, ""),
		"rsync-backoff-limit": optional(&t.RsyncBackoffLimit, parseInt, "a whole number"),
		"rsync-streams":       optional(&t.RsyncStreams, parseInt, "a whole number"),

		"run-as-root":                boolean(&t.RunAsRoot),
		"run-as-user":                optional(&t.RunAsUser, parseInt, "a numeric ID"),
		"run-as-group":               optional(&t.RunAsGroup, parseInt, "a numeric ID"),
		"src-supplemental-groups":    ids(&t.SrcSupplementalGroups),
		"target-supplemental-groups": ids(&t.TargetSupplementalGroups),

		"source-rsync-pod-cpu-requests":    plain(&t.SourceRsyncPodCPURequests),
		"source-rsync-pod-cpu-limits":      plain(&t.SourceRsyncPodCPULimits),
		"source-rsync-pod-memory-requests": plain(&t.SourceRsyncPodMemoryRequests),
		"source-rsync-pod-memory-limits":   plain(&t.SourceRsyncPodMemoryLimits),
		"target-rsync-pod-cpu-requests":    plain(&t.TargetRsyncPodCPURequests),
		"target-rsync-pod-cpu-limits":      plain(&t.TargetRsyncPodCPULimits),
		"target-rsync-pod-memory-requests": plain(&t.TargetRsyncPodMemoryRequests),
		"target-rsync-pod-memory-limits":   plain(&t.TargetRsyncPodMemoryLimits),
		"stunnel-pod-cpu-requests":         plain(&t.StunnelPodCPURequests),
		"stunnel-pod-cpu-limits":           plain(&t.StunnelPodCPULimits),
		"stunnel-pod-memory-requests":      plain(&t.StunnelPodMemoryRequests),
		"stunnel-pod-memory-limits":        plain(&t.StunnelPodMemoryLimits),
	}
}

func plain[T ~string](value *T) field {
	return field{
		get: func() (string, bool) { return string(*value), *value != "" },
		set: func(text string) error { *value = T(text); return nil },
	}
}

func optional[T bool | int64 | string](value **T, parse func(string) (T, error), example string) field {
	return field{
		get: func() (string, bool) { return fmt.Sprint(ptr.Deref(*value, *new(T))), *value != nil },
		set: func(text string) error {
			parsed, err := parse(text)
			*value = &parsed
			return err
		},
		example: example,
	}
}

func boolean(value **bool) field { return optional(value, strconv.ParseBool, "true or false") }

func ids(list *[]int64) field {
	return field{
		get: func() (string, bool) {
			var words []string
			for _, id := range *list {
				words = append(words, strconv.FormatInt(id, 10))
			}
			return strings.Join(words, ","), len(words) > 0
		},
		set: func(text string) error {
			for word := range strings.SplitSeq(text, ",") {
				id, err := parseInt(word)
				if err != nil {
					return err
				}
				*list = append(*list, id)
			}
			return nil
		},
		example: "numeric IDs, such as 1000,2000",
	}
}

func asIs(text string) (string, error) { return text, nil }

func parseInt(text string) (int64, error) { return strconv.ParseInt(strings.TrimSpace(text), 10, 64) }
