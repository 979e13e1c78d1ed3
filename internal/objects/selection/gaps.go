package selection

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"davit.dev/davit/internal/model/scope"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// A failure is why a kind is unlisted.
type failure struct {
	scope.Unlisted
	resource object.Resource
	err      error
	// excused is set if it is no gap.
	excused bool
}

func unlistedKey(group, kind, namespace string) scope.Unlisted {
	return scope.Unlisted{Group: group, Kind: kind, Namespace: namespace}
}

func compareFailures(a, b failure) int {
	return cmp.Or(strings.Compare(a.resource.Name(), b.resource.Name()), strings.Compare(a.Namespace, b.Namespace))
}

func (s *selector) noteUnlisted(r object.Resource, namespace string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := unlistedKey(r.Group, r.Kind, namespace)
	if _, noted := s.unlisted[key]; !noted {
		s.unlisted[key] = failure{Unlisted: key, resource: r, err: err}
	}
}

func (s *selector) failedToRead(key object.Key) bool {
	failed := func(kind, namespace string) bool {
		return s.unlisted[unlistedKey(key.Group, kind, namespace)].err != nil
	}
	return failed(key.Kind, key.Namespace) || failed(key.Kind, "") || failed("", "")
}

// accountForUnreadableNamespaces makes a Namespace that the user may not read a
// gap only if its object was asked for, and does not just come along.
func (s *selector) accountForUnreadableNamespaces() {
	k := s.kinds[object.Namespace]
	for name, err := range s.namespaces.unreadable {
		switch key := object.NamespaceKey(name); {
		case s.barNamespace(name) != "":
		case s.barKey(k, key) == "" && k.mayMatch():
			s.noteUnlisted(k.Resource, "", err)
		default:
			s.forgive(k)
			s.record(report.BeyondRights.On(key, "you may not read namespace %s itself, so its labels and annotations are not recorded", name))
		}
	}
}

// forgiveBindings drops a forbidden search for bindings, if no account is
// selected that they could give rights to.
func (s *selector) forgiveBindings() {
	for key := range s.members {
		if key.Is(object.ServiceAccount) {
			return
		}
	}
	for _, kind := range []schema.GroupKind{object.RoleBinding, object.ClusterRoleBinding} {
		if k := s.kinds[kind]; k != nil && !k.mayMatch() && !k.named && !s.isInstalled(kind) {
			s.forgive(k)
		}
	}
}

// isInstalled reports whether a Helm release asked for an object of a kind.
func (s *selector) isInstalled(kind schema.GroupKind) bool {
	for a := range s.tried {
		if a.installed && a.key.Is(kind) {
			return true
		}
	}
	return false
}

// forgive forgets that the user may not read a kind.
func (s *selector) forgive(k *kindRule) {
	maps.DeleteFunc(s.unlisted, func(_ scope.Unlisted, u failure) bool {
		return u.resource.GroupKind() == k.GroupKind() && apierrors.IsForbidden(u.err)
	})
}

// describeUnlisted names all that is forbidden in one gap, and each other failed kind in its own.
func (s *selector) describeUnlisted(unlisted []failure) (gaps report.Findings) {
	var forbidden []failure
	described := map[string]bool{}
	for _, u := range unlisted {
		name, flags := u.resource.Name(), s.flagsToOmit([]failure{u}, nil)
		switch {
		case apierrors.IsForbidden(u.err):
			forbidden = append(forbidden, u)
		case described[name]:
		case u.Kind == "":
			gaps = append(gaps, withRemedy(report.ObjectsUnreadable.Newf("cannot discover the kinds of API group %s: %v", u.Group, u.err),
				"repair or delete its APIService", "leave it out with", flags))
		default:
			described[name] = true
			gaps = append(gaps, withRemedy(report.ObjectsUnreadable.Newf("cannot read %s: %v", name, u.err),
				"try again", "leave them out with", flags))
		}
	}
	if len(forbidden) > 0 {
		gaps = append(gaps, s.describeForbidden(forbidden))
	}
	return gaps
}

func (s *selector) describeForbidden(forbidden []failure) report.Finding {
	// Where nothing at all was read, it is the namespace that is closed to the user, not some kinds.
	occupied := map[string]bool{}
	for key := range s.members {
		occupied[key.Namespace] = true
	}
	var closed, open []string
	forbidden = slices.DeleteFunc(forbidden, func(u failure) bool {
		// The only namespace is empty for many reasons, so there the commonest kind must be forbidden too.
		isClosed := u.Namespace != "" && !occupied[u.Namespace] && s.rules.Keys == nil &&
			(len(s.namespaces.selected) > 1 || s.failedToRead(object.Key{Kind: object.ConfigMap.Kind, Namespace: u.Namespace}))
		if isClosed {
			closed = append(closed, u.Namespace)
		} else if u.Namespace != "" {
			open = append(open, u.Namespace)
		}
		return isClosed
	})
	closed, open = sortedSet(closed), sortedSet(open)
	cluster, namespaced := namesByScope(forbidden)
	flags := s.flagsToOmit(forbidden, closed)
	if len(s.members) == 0 { // Leaving these out would leave nothing.
		if flags = nil; len(closed) > 0 {
			cluster = nil
		}
	}
	var parts []string
	if len(cluster) > 0 {
		parts = append(parts, "cluster-scoped "+nameOnce(cluster, "kind", flags))
	}
	if len(namespaced) > 0 {
		parts = append(parts, nameOnce(namespaced, "kind", flags)+" in "+report.Some(open, 3))
	}
	if len(closed) > 0 {
		parts = append(parts, "objects in "+nameOnce(closed, "namespace", flags))
	}
	return withRemedy(report.ObjectsForbidden.Newf("you may not read %s", strings.Join(parts, ", nor ")),
		"ask for the rights", "be complete without them by adding", flags)
}

// nameOnce only counts names that the flags spell out anyway.
func nameOnce(names []string, noun string, flags []report.Setting) string {
	if len(names) > 3 && slices.ContainsFunc(flags, func(s report.Setting) bool { return strings.Contains(s.Value(), names[0]) }) {
		return report.Count(len(names), noun)
	}
	var short []string
	for _, name := range names {
		plural, _, _ := strings.Cut(name, ".")
		short = append(short, plural)
	}
	return strings.Join(short, ", ")
}

// withRemedy adds to some advice the settings that would make the finding go away, if there are any.
func withRemedy(f report.Finding, advice, otherwise string, settings []report.Setting) report.Finding {
	if len(settings) == 0 {
		return f.Remedyf("%s", advice)
	}
	return f.Remedyf(advice+", or "+otherwise+strings.Repeat(" %s", len(settings)), asArguments(settings)...)
}

func namesByScope(unlisted []failure) (cluster, namespaced []string) {
	for _, u := range unlisted {
		if u.resource.Namespaced || u.Kind == "" {
			namespaced = append(namespaced, u.resource.Name())
		}
		if !u.resource.Namespaced {
			cluster = append(cluster, u.resource.Name())
		}
	}
	return sortedSet(cluster), sortedSet(namespaced)
}

// flagsToOmit returns the flags that leave out some kinds and namespaces, or
// nothing if the selection does not come from flags.
func (s *selector) flagsToOmit(unlisted []failure, namespaces []string) (flags []report.Setting) {
	if s.rules.Keys != nil || s.options.Stored {
		return nil
	}
	cluster, namespaced := namesByScope(unlisted)
	add := func(setting report.Setting, names []string) {
		if len(names) > 0 {
			flags = append(flags, setting.To(strings.Join(names, ",")))
		}
	}
	switch {
	case s.rules.Filter.IsScoped():
		add("excludeClusterScopedResources", cluster)
		add("excludeNamespaceScopedResources", namespaced)
	case len(cluster) > 0 && apierrors.IsForbidden(unlisted[0].err) && !s.holdsClusterObjects():
		flags = append(flags, includeClusterResources.To("false"))
		add("excludeResources", namespaced)
	default:
		add("excludeResources", sortedSet(slices.Concat(cluster, namespaced)))
	}
	add("excludeNamespaces", namespaces)
	return flags
}

// holdsClusterObjects reports whether leaving out cluster scope would lose a
// member. A Namespace is described in the result either way.
func (s *selector) holdsClusterObjects() bool {
	for key := range s.members {
		if key.Namespace == "" && !key.Is(object.Namespace) {
			return true
		}
	}
	return false
}

// asArguments lets a list of findings or settings go into a message one by one, so that it remembers the settings.
func asArguments[T any](values []T) (args []any) {
	for _, value := range values {
		args = append(args, value)
	}
	return args
}
