package gitops

import (
	"slices"
	"strings"

	"davit.dev/davit/internal/model/object"
)

// Removal is a way in which an object leaves its app, by the name of Argo CD's sync option.
type Removal string

// The ways of leaving.
const (
	// Prune is of an object that left the manifests.
	Prune Removal = "Prune"
	// Delete is of the whole app.
	Delete Removal = "Delete"
)

const argoOptions = "argocd.argoproj.io/sync-options"

// fluxMarks hold against both ways, as labels or as annotations.
var fluxMarks = []struct{ name, value string }{
	{"kustomize.toolkit.fluxcd.io/prune", "disabled"},
	{"kustomize.toolkit.fluxcd.io/reconcile", "disabled"},
	{"kustomize.toolkit.fluxcd.io/ssa", "Ignore"},
}

// KeptBy returns the mark that forbids removing o in this way, or "".
func KeptBy(o *object.Object, way Removal) string {
	if option := string(way) + "=false"; hasOption(o, option) {
		return argoOptions + ": " + option
	}
	for _, mark := range fluxMarks {
		if strings.EqualFold(o.Annotation(mark.name), mark.value) || strings.EqualFold(o.Labels[mark.name], mark.value) {
			return mark.name + ": " + mark.value
		}
	}
	return ""
}

// NeedsConsent reports whether removing o in this way must be confirmed.
func NeedsConsent(o *object.Object, way Removal) bool { return hasOption(o, string(way)+"=confirm") }

func hasOption(o *object.Object, option string) bool {
	return slices.ContainsFunc(words(o.Annotation(argoOptions)), func(word string) bool { return strings.EqualFold(word, option) })
}
