package selection

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/scope"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

func TestWhatASetNamesInVainIsAGapUnlessItsPartsAreOptional(t *testing.T) {
	for selector, about := range map[string]string{
		`{apiVersion: v1, kinds: [Secrt]}`:                                        `did you mean "Secret"`,
		`{apiVersion: example.com/v2}`:                                            "example.com/v2",
		`{apiVersion: core/v1, kinds: [Secret]}`:                                  "core/v1",
		`{apiVersion: v1, kinds: [Secret], namespaces: [a, c]}`:                   `namespace "c"`,
		`{apiVersion: v1, kinds: [Secret], resourceNames: [db, webb]}`:            `did you mean "web"`,
		`{apiVersion: v1, namespaces: [b], resourceNames: [db, web]}`:             `"web"`,
		`{apiVersion: example.com/v1, kinds: [Widget], resourceNames: [w, wide]}`: `Widget "wide"`,
	} {
		selectors := "resourceSelectors: [{apiVersion: v1, kinds: [ConfigMap]}, " + selector + "]"
		const byDefault = "s, annotations: {davit.dev/default: 'true'}"
		for text, want := range map[string]func(report.Code, string) said{
			ours("s", "{"+selectors+"}"):       gap,
			ours(byDefault, "{"+selectors+"}"): note,
			"{apiVersion: resources.cattle.io/v1, kind: ResourceSet, metadata: {name: s}, " + selectors + "}": note,
		} {
			rules, err := resolveFile(t, text)
			if err != nil {
				t.Fatal(err)
			}
			mustSelect(t, smallSource(), rules).finds(want(report.SetTargetMissing, about))
		}
	}
}

func TestASetThatIsNarrowedOrWrittenForAnyClusterHasNoGap(t *testing.T) {
	rules, err := resolveFile(t, ours("s", `{resourceSelectors: [{kinds: [ConfigMap]}, {kinds: [Secret], resourceNames: [web]},
  {kinds: [Secret], namespaces: [a, b], resourceNames: [db]}, {apiVersion: elsewhere.io/v1, kinds: [Thing]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, rules.Filter = range []scope.Filter{{}, {IncludeNamespaces: list("b")}, {Selector: "app=db"}, {ExcludeResources: list("secrets")}} {
		mustSelect(t, smallSource(), rules).finds(note(report.SetTargetMissing, "elsewhere.io"))
	}
}

func TestASetTakesKindsAsTheFlagsDo(t *testing.T) {
	for _, kind := range list("widget", "WIDGETS", "widgets.example.com", "Widget.v1.example.com", "'*.example.com'") {
		rules, err := resolveFile(t, ours("s", "{resourceSelectors: [{kinds: ["+kind+"]}, {apiVersion: v1, excludeKinds: [secret, namespace]}]}"))
		if err != nil {
			t.Fatal(err)
		}
		mustSelect(t, smallSource(), rules).exactly(nil, "Widget w", "ConfigMap b/db", "Namespace b").finds()
	}
	// A backup whose set picked no Widget must not have them pruned.
	var rules scope.Rules
	if err := json.Unmarshal([]byte(`{"sets": [{"name": "s", "resourceSelectors": [{"kinds": ["widget"]}]}]}`), &rules); err != nil {
		t.Fatal(err)
	}
	if got, err := Select(t.Context(), smallSource(), rules, Options{Stored: true}); err != nil || len(got.Members) > 0 {
		t.Errorf("stored rules select %v, %v", got, err)
	}
}

func parse(t *testing.T, format string, args ...any) *object.Object {
	t.Helper()
	o, err := object.Parse(fmt.Appendf(nil, format, args...))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// releaseRecord is a revision of the Helm release a/app.
func releaseRecord(t *testing.T, status, manifest string) *object.Object {
	t.Helper()
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	if err := errors.Join(json.NewEncoder(zipper).Encode(map[string]string{"manifest": manifest}), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	return parse(t, `{"apiVersion": "v1", "kind": "Secret", "data": {"release": %q},
		"metadata": {"namespace": "a", "name": "sh.helm.release.v1.app.%[2]s", "labels": {"name": "app", "status": %[2]q}}}`,
		base64.StdEncoding.EncodeToString(base64.StdEncoding.AppendEncode(nil, zipped.Bytes())), status)
}

func TestAReleaseBringsOnlyWhatIsItsOwnAndNotExcluded(t *testing.T) {
	const marked = `{"apiVersion": %q, "kind": %q, "metadata": {"namespace": %q, "name": %q,
		"annotations": {"meta.helm.sh/release-namespace": "a", "meta.helm.sh/release-name": %q}}}`
	source := append(smallSource(),
		parse(t, marked, "example.com/v1", "Widget", "", "own", "app"), parse(t, marked, "example.com/v1", "Widget", "", "taken", "other"),
		parse(t, marked, "example.com/v1", "Widget", "", "former", "app"), parse(t, marked, "v1", "ConfigMap", "b", "own", "app"),
		releaseRecord(t, "superseded", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: former}}"),
		releaseRecord(t, "deployed", strings.Join([]string{
			"# empty",
			"{apiVersion: example.com/v1, kind: Widget, metadata: {name: own, namespace: a, labels: {twice: a, twice: b}}}",
			"{apiVersion: example.com/v1, kind: Widget, metadata: {name: taken}}",
			"{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: b}}]}",
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: db, namespace: b}}",
		}, "\n---\n")))
	beyond := func(key object.Key) bool { return namespaceOf(key) != "a" }
	mustSelect(t, source, scope.Rules{Filter: scope.Filter{IncludeNamespaces: list("a")}}).exactly(beyond, "Widget own", "ConfigMap b/own").
		finds(gap(report.ReferenceLeftOut, "ConfigMap b/db"), note(report.ReferenceExcluded, "Widget taken"))

	excluding := scope.Filter{IncludeNamespaces: list("a"), ExcludeNamespaces: list("b"), IncludeClusterResources: new(false)}
	if got := mustSelect(t, source, scope.Rules{Filter: excluding}).exactly(beyond); len(got.Findings.Of(report.Note)) != len(got.Findings) {
		t.Errorf("exclusions give %q", got.Findings.Lines())
	}
	unasked := scope.Rules{Filter: scope.Filter{IncludeNamespaces: list("a"), ExcludeNames: list("db", "taken")}, NamespacesOnly: true}
	mustSelect(t, source, unasked).finds(gap(report.ReferenceLeftOut, "Widget own"), excluded("Widget taken"),
		note(report.ReferenceExcluded, "ConfigMap b/db"))
}

// broken is a source whose server fails every list of Secrets.
type broken struct{ Source }

func (b broken) List(ctx context.Context, r object.Resource, q Query, visit func(*object.Object) error) error {
	if r.GroupKind() == object.Secret {
		return apierrors.NewInternalError(errors.New("cannot decrypt"))
	}
	return b.Source.List(ctx, r, q, visit)
}

func TestFaultsAreNamedAsWhatTheyAre(t *testing.T) {
	mustSelect(t, broken{smallSource()}, scope.Rules{}).finds(gap(report.ObjectsUnreadable, "cannot decrypt"))
	secrets := scope.Rules{Filter: scope.Filter{IncludeResources: list("secrets")}}
	lost := func() report.Findings {
		return report.Findings{
			report.ObjectsUnreadable.On(object.NewKey(object.Secret, true, "s", "a"), "pack 1234 is lost"),
			report.ObjectsUnreadable.On(object.NewKey(object.ConfigMap, true, "c", "a"), "not asked for"),
		}
	}
	_, failure := Select(t.Context(), broken{smallSource()}, secrets, Options{AllowEmpty: true})
	_, damage := Select(t.Context(), stored{}, secrets, Options{lost: lost})
	for cause, err := range map[string]error{"cannot decrypt": failure, "pack 1234": damage} {
		if text := fmt.Sprint(err); report.IsRefusal(err) || !strings.Contains(text, cause) || strings.Contains(text, "not asked for") {
			t.Errorf("want a failure with %q, got %v", cause, err)
		}
	}
}
