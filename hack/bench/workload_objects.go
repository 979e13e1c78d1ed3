//go:build linux

package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/model/object"
)

// w1Namespaces is the size of W1, whose namespaces hold 100 objects each.
const w1Namespaces = 100

// A kind is one sort of W1's objects.
type kind struct {
	group, name, plural string
	count               int
	// fields are those beside apiVersion, kind and metadata, as JSON.
	fields func(name string, g generator, v *vocabulary) string
}

var namespaceKind = kind{name: "Namespace", plural: "namespaces"}

const rbac = "rbac.authorization.k8s.io"

var w1Kinds = []kind{
	{"", "ServiceAccount", "serviceaccounts", 5, func(string, generator, *vocabulary) string { return `"automountServiceAccountToken":false` }},
	{rbac, "Role", "roles", 5, func(string, generator, *vocabulary) string {
		return `"rules":[{"apiGroups":[""],"resources":["configmaps"],"verbs":["get","list"]}]`
	}},
	{rbac, "RoleBinding", "rolebindings", 5, func(name string, _ generator, _ *vocabulary) string {
		return fmt.Sprintf(`"roleRef":{"apiGroup":%q,"kind":"Role","name":%q},"subjects":[{"kind":"ServiceAccount","name":%[2]q}]`, rbac, name)
	}},
	{"", "ConfigMap", "configmaps", 40, func(_ string, g generator, v *vocabulary) string {
		return fmt.Sprintf(`"data":{"settings":%q}`, g.text(v, make([]byte, 2<<10)))
	}},
	{"", "Secret", "secrets", 25, func(_ string, g generator, _ *vocabulary) string {
		return fmt.Sprintf(`"data":{"key":%q}`, base64.StdEncoding.EncodeToString(g.noise(make([]byte, 1<<10))))
	}},
	{"", "Service", "services", 10, func(name string, _ generator, _ *vocabulary) string {
		return fmt.Sprintf(`"spec":{"selector":{"app":%q},"ports":[{"port":80,"targetPort":8080}]}`, name)
	}},
	{"apps", "Deployment", "deployments", 10, func(name string, _ generator, _ *vocabulary) string {
		return fmt.Sprintf(`"spec":{"replicas":0,"selector":{"matchLabels":{"app":%q}},"template":{"metadata":{"labels":{"app":%[1]q}},`+
			`"spec":{"containers":[{"name":"app","image":"localhost/app:1","ports":[{"containerPort":8080}],`+
			`"envFrom":[{"configMapRef":{"name":%[1]q}},{"secretRef":{"name":%[1]q}}]}]}}}`, name)
	}},
}

func (k *kind) apiVersion() string {
	if k.group == "" {
		return "v1"
	}
	return k.group + "/v1"
}

// path is that of the kind's collection in a namespace, or with none in the cluster.
func (k *kind) path(namespace string) string {
	root := "/apis/"
	if k.group == "" {
		root = "/api/"
	}
	if namespace != "" {
		namespace = "/namespaces/" + namespace
	}
	return root + k.apiVersion() + namespace + "/" + k.plural
}

// A manifest is one generated object.
type manifest struct {
	kind            *kind
	namespace, name string
	json            json.RawMessage
}

func (m manifest) key() object.Key {
	return object.Key{Group: m.kind.group, Kind: m.kind.name, Namespace: m.namespace, Name: m.name}
}

func namespaceName(index int) string { return fmt.Sprintf("w1-%04d", index) }

// objects returns the namespaces with the numbers from first up to end, each
// followed by what it holds.
func (w workload) objects(first, end int) (all []manifest) {
	words := w.vocabulary()
	for i := first; i < end; i++ {
		namespace, g := namespaceName(i), w.generator(namespaceStream, i)
		all = append(all, manifest{&namespaceKind, "", namespace, fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q}}`, namespace)})
		for j := range w1Kinds {
			k := &w1Kinds[j]
			for n := range k.count {
				name := fmt.Sprintf("app-%02d", n)
				all = append(all, manifest{k, namespace, name, fmt.Appendf(nil,
					`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"namespace":%q,"labels":{"app":%[3]q}},%[5]s}`,
					k.apiVersion(), k.name, name, namespace, k.fields(name, g, words))})
			}
		}
	}
	return all
}

func (w workload) w1() []manifest { return w.objects(0, w.scaled(w1Namespaces)) }

// writeManifests writes a YAML file for each namespace.
func writeManifests(dir string, all []manifest) error {
	files := map[string][]byte{}
	for _, m := range all {
		text, err := yaml.JSONToYAML(m.json)
		if err != nil {
			return err
		}
		name := m.namespace
		if m.kind == &namespaceKind {
			name = m.name
		}
		files[name] = append(append(files[name], "---\n"...), text...)
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name+".yaml"), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}
