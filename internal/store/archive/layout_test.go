package archive

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"davit.dev/davit/internal/model/object"
)

func TestObjectPathsAreReadableAndPortable(t *testing.T) {
	for key, want := range map[string]string{
		":ConfigMap:shop:kube-root-ca.crt":                      "ConfigMap/shop/kube-root-ca.crt",
		"apps:Deployment:shop:web":                              "Deployment.apps/shop/web",
		":Namespace::shop":                                      "Namespace/shop",
		"rbac.authorization.k8s.io:ClusterRole::system:Node \\": "ClusterRole.rbac.authorization.k8s.io/system%3A%4Eode%20%5C",
		":Secret:aux:com1.key":                                  "Secret/%61ux/%63om1.key",
		"x.io:Con:..:a/b.":                                      "%43on.x.io/.%2E/a%2Fb%2E",
	} {
		parsed, err := object.ParseKey(key)
		if err != nil {
			t.Fatal(err)
		}
		if got := objectPath(parsed); got != want {
			t.Errorf("%s is at %s, want %s", key, got, want)
		}
	}
}

func TestDistinctNamesStayDistinctWhereCaseIsIgnored(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "A", "%41", "%", ".", "~", ":", "/", "nul", "é", "\x00", strings.Repeat("x", 125)})
	names := rapid.Map(rapid.SliceOfN(pieces, 1, 4), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		seen := map[string]string{}
		for _, name := range rapid.SliceOfNDistinct(names, 50, 50, rapid.ID).Draw(t, "names") {
			element := nameElement(name)
			if len(element+".json") > 255 || strings.ContainsAny(element, "<>:\"/\\|?* \x00") || strings.HasSuffix(element, ".") {
				t.Fatalf("%q became %q, which some file system refuses", name, element)
			}
			if other, taken := seen[strings.ToLower(element)]; taken {
				t.Fatalf("%q and %q both became %q", name, other, element)
			}
			seen[strings.ToLower(element)] = name
		}
	})
}
