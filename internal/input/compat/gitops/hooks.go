// Package gitops reads the marks that Helm, Argo CD and Flux take from
// manifests: hooks, waves, and what must not be deleted.
package gitops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

const (
	argoHook, helmHook     = "argocd.argoproj.io/hook", "helm.sh/hook"
	argoWave, helmWeight   = "argocd.argoproj.io/sync-wave", "helm.sh/hook-weight"
	argoDelete, helmDelete = "argocd.argoproj.io/hook-delete-policy", "helm.sh/hook-delete-policy"
)

// points gives the meaning of each word of the hook annotations. Those without
// points are for commands that davit does not have.
var points = map[string]map[string][]appspec.Point{
	argoHook: {
		"PreSync": {appspec.PreInstall, appspec.PreUpgrade}, "Sync": {appspec.Sync}, "PostSync": {appspec.PostInstall, appspec.PostUpgrade},
		"SyncFail": {appspec.SyncFail}, "PreDelete": {appspec.PreDelete}, "PostDelete": {appspec.PostDelete}, "Skip": nil,
	},
	helmHook: {
		"pre-install": {appspec.PreInstall}, "pre-upgrade": {appspec.PreUpgrade}, "post-install": {appspec.PostInstall},
		"post-upgrade": {appspec.PostUpgrade}, "pre-delete": {appspec.PreDelete}, "post-delete": {appspec.PostDelete},
		"pre-rollback": nil, "post-rollback": nil, "test": nil, "test-success": nil, "test-failure": nil, "crd-install": nil,
	},
}

// IsHook reports whether an object with these annotations is marked as a hook.
func IsHook(annotations map[string]string) bool {
	return len(words(annotations[argoHook]+","+annotations[helmHook])) > 0
}

// Hook returns the hook that annotations describe, or nil for a plain object.
// As in Argo CD, its annotation is read in place of Helm's. The weight is left to Wave.
func Hook(annotations map[string]string) (*appspec.Hook, error) {
	if !IsHook(annotations) {
		return nil, nil
	}
	name := argoHook
	if len(words(annotations[name])) == 0 {
		name = helmHook
	}
	hook := &appspec.Hook{AwaitsReady: name == argoHook, OutlastsPoint: name == argoHook}
	known := slices.Sorted(maps.Keys(points[name]))
	for _, word := range words(annotations[name]) {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, word) })
		if i < 0 {
			return nil, fmt.Errorf("%s has %q, which is no hook%s", name, word, cmp.Or(report.DidYouMean(word, known), "; use "+strings.Join(known, ", ")))
		}
		hook.Points = append(hook.Points, points[name][known[i]]...)
	}
	for _, word := range words(annotations[argoDelete] + "," + annotations[helmDelete]) {
		// The two tools have the same words, spelt HookFailed and hook-failed.
		switch strings.ToLower(strings.ReplaceAll(word, "-", "")) {
		case "beforehookcreation":
			hook.DeleteBefore = true
		case "hooksucceeded":
			hook.DeleteSucceeded = true
		case "hookfailed":
			hook.DeleteFailed = true
		}
	}
	hook.DeleteBefore = hook.DeleteBefore || !hook.DeleteSucceeded && !hook.DeleteFailed
	return hook, nil
}

// HookName returns a hook's points in the words of its own annotation.
func HookName(annotations map[string]string) string {
	return cmp.Or(strings.Join(words(annotations[argoHook]), " and "), strings.Join(words(annotations[helmHook]), " and "))
}

// Wave returns an object's sync wave, or else a hook's weight. As in both tools,
// one that is not a whole number counts as 0; a finding says so.
func Wave(o *object.Object, isHook bool) (int, report.Findings) {
	name := argoWave
	if isHook && o.Annotation(name) == "" {
		name = helmWeight
	}
	text := o.Annotation(name)
	wave, err := strconv.Atoi(strings.TrimSpace(cmp.Or(text, "0")))
	if err != nil {
		return 0, report.Findings{report.OrderInvalid.On(o.Key, "%s of %s is not a whole number, and counts as 0", name, o.Key.Short())}
	}
	return wave, nil
}

func words(list string) (found []string) {
	for word := range strings.SplitSeq(list, ",") {
		if word = strings.TrimSpace(word); word != "" {
			found = append(found, word)
		}
	}
	return found
}
