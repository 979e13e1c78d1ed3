package object

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ChangedFields returns the paths, such as "spec.ports.0.port", at which two
// decoded objects differ. A missing field equals an empty map or list.
func ChangedFields(before, after *unstructured.Unstructured) []string {
	return appendChanges(nil, "", before.Object, after.Object)
}

func appendChanges(paths []string, path string, before, after any) []string {
	beforeMap, beforeIsMap := before.(map[string]any)
	afterMap, afterIsMap := after.(map[string]any)
	beforeList, _ := before.([]any)
	afterList, _ := after.([]any)
	switch {
	case (beforeIsMap || before == nil) && (afterIsMap || after == nil):
		found := len(paths)
		for _, name := range namesIn(beforeMap, afterMap) {
			paths = appendChanges(paths, path+"."+name, beforeMap[name], afterMap[name])
		}
		// Outside metadata an empty map can mean something, as in emptyDir or a selector of everything.
		if len(paths) == found && beforeIsMap != afterIsMap && isSignificantWhenEmpty(path) {
			paths = append(paths, path[1:])
		}
	case len(beforeList) > 0 && len(beforeList) == len(afterList):
		for i := range beforeList {
			paths = appendChanges(paths, path+"."+strconv.Itoa(i), beforeList[i], afterList[i])
		}
	case isNoList(before) && isNoList(after):
	case !reflect.DeepEqual(before, after):
		paths = append(paths, path[1:])
	}
	return paths
}

func namesIn(a, b map[string]any) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}

func isSignificantWhenEmpty(path string) bool {
	return !strings.Contains(path, ".metadata") && path != ".data" && path != ""
}

func isNoList(value any) bool {
	list, isList := value.([]any)
	return value == nil || isList && len(list) == 0
}

// TextDiff returns a unified diff of two objects as YAML, or "" if they are
// the same. Either may be nil. A Secret's values are masked, in a way that
// still shows which of them changed.
func TextDiff(beforeLabel, afterLabel string, before, after *Object) (string, error) {
	var sides [2]map[string]any
	secret := false
	for i, o := range []*Object{before, after} {
		if o == nil {
			continue
		}
		secret = secret || o.Key.Is(Secret)
		if err := o.Decode(&sides[i]); err != nil {
			return "", err
		}
	}
	if secret {
		maskFields(nil, sides[0], sides[1])
	}
	var texts [2][]byte
	for i, side := range sides {
		if side == nil {
			continue
		}
		var err error
		if texts[i], err = YAML(side); err != nil {
			return "", err
		}
	}
	return udiff.Unified(beforeLabel, afterLabel, string(texts[0]), string(texts[1])), nil
}

func mask(name string, before, after map[string]any) {
	old, inBefore := before[name]
	current, inAfter := after[name]
	oldMask, currentMask := "***", "***"
	if inBefore && inAfter && !reflect.DeepEqual(old, current) {
		oldMask, currentMask = "*** (before)", "*** (after)"
	}
	if inBefore {
		before[name] = oldMask
	}
	if inAfter {
		after[name] = currentMask
	}
}
