// Package openshifttest imitates what OpenShift does to objects, on a control plane from labtest.Private.
package openshifttest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

// A Group is an aggregated API whose kinds serve the objects of another group a second time, with their names and UIDs.
type Group struct {
	// Name is served at v1. Original is an API version.
	Name, Original string
	Kinds          []Kind
}

// Kind is one of a Group's.
type Kind struct {
	Name, Original string
	Namespaced     bool
}

// The groups in which OpenShift's API server passes every request on to Kubernetes.
var (
	Projects      = Group{"project.openshift.io", "v1", []Kind{{"Project", "Namespace", false}}}
	Authorization = Group{"authorization.openshift.io", "rbac.authorization.k8s.io/v1", []Kind{
		{"Role", "Role", true}, {"RoleBinding", "RoleBinding", true},
		{"ClusterRole", "ClusterRole", false}, {"ClusterRoleBinding", "ClusterRoleBinding", false},
	}}
)

func plural(kind string) string { return strings.ToLower(kind) + "s" }

// Serve registers groups with the API server until the test ends. They act with the administrator's rights.
func Serve(t *testing.T, c *labtest.Cluster, groups ...Group) {
	t.Helper()
	client, err := rest.HTTPClientFor(c.Config)
	need.Available(t, err)
	mux := http.NewServeMux()
	for _, g := range groups {
		mux.HandleFunc("/apis/"+g.Name+"/v1", g.discover)
		mux.Handle("/apis/"+g.Name+"/v1/", proxy{g, client, c.Config.Host})
	}
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	need.Available(t, err)

	// A Service's endpoint cannot be a loopback address, but its external name can.
	c.Apply(t, "kube-system", fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: aliases}, spec: {type: ExternalName, externalName: %q}}`,
		address.Hostname()))
	for _, g := range groups {
		c.Apply(t, "", fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%s}, spec: {group: %[1]s, version: v1,
  groupPriorityMinimum: 9900, versionPriority: 15, insecureSkipTLSVerify: true, service: {namespace: kube-system, name: aliases, port: %s}}}`,
			g.Name, address.Port()))
	}
	labtest.Eventually(t, func() error {
		served, err := c.TryKubectl(t, "api-resources", "--output=name")
		for _, g := range groups {
			if err == nil && !strings.Contains(served, plural(g.Kinds[0].Name)+"."+g.Name) {
				err = fmt.Errorf("%s is not served", g.Name)
			}
		}
		return err
	})
}

func (g Group) discover(w http.ResponseWriter, _ *http.Request) {
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: g.Name + "/v1"}
	for _, kind := range g.Kinds {
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: plural(kind.Name), SingularName: strings.ToLower(kind.Name), Kind: kind.Name, Namespaced: kind.Namespaced,
			Verbs: []string{"create", "delete", "get", "list", "patch", "update"},
		})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(list) // The API server asks again.
}

type proxy struct {
	Group
	client *http.Client
	host   string
}

func (p proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, body, err := p.pass(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func (p proxy) pass(r *http.Request) (status int, body []byte, err error) {
	steps, at := strings.Split(strings.TrimPrefix(r.URL.Path, "/apis/"+p.Name+"/v1/"), "/"), 0
	if steps[0] == "namespaces" && len(steps) > 2 {
		at = 2
	}
	i := slices.IndexFunc(p.Kinds, func(kind Kind) bool { return plural(kind.Name) == steps[at] })
	if i < 0 {
		return http.StatusNotFound, nil, nil
	}
	kind, root := p.Kinds[i], "/apis/"
	if steps[at] = plural(kind.Original); p.Original == "v1" {
		root = "/api/"
	}
	if body, err = io.ReadAll(r.Body); err != nil {
		return 0, nil, err
	}
	body = convert(body, kind.Name, func(u *unstructured.Unstructured) { toOriginal(u, p.Original, kind) })
	request, err := http.NewRequestWithContext(r.Context(), r.Method,
		p.host+root+p.Original+"/"+strings.Join(steps, "/")+"?"+r.URL.RawQuery, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", r.Header.Get("Content-Type"))
	response, err := p.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, convert(body, kind.Original, func(u *unstructured.Unstructured) { toAlias(u, p.Name+"/v1", kind) }), err
}

// convert changes an object of a kind, or each in a list of them. Any other body stays as it is.
func convert(body []byte, kind string, change func(*unstructured.Unstructured)) []byte {
	var u unstructured.Unstructured
	if json.Unmarshal(body, &u.Object) != nil || strings.TrimSuffix(u.GetKind(), "List") != kind {
		return body
	}
	isList := u.GetKind() != kind
	items, _ := u.Object["items"].([]any)
	for _, item := range items {
		change(&unstructured.Unstructured{Object: item.(map[string]any)})
	}
	if change(&u); isList {
		u.SetKind(u.GetKind() + "List")
	}
	converted, _ := json.Marshal(u.Object) // It came from JSON.
	return converted
}

// toAlias gives a binding OpenShift's reference, in which a namespace tells a Role from a ClusterRole.
func toAlias(u *unstructured.Unstructured, apiVersion string, kind Kind) {
	u.SetAPIVersion(apiVersion)
	u.SetKind(kind.Name)
	if role, isBinding := u.Object["roleRef"].(map[string]any); isBinding {
		if role["kind"] == "Role" {
			role["namespace"] = u.GetNamespace()
		}
		delete(role, "kind")
		delete(role, "apiGroup")
	}
}

func toOriginal(u *unstructured.Unstructured, apiVersion string, kind Kind) {
	u.SetAPIVersion(apiVersion)
	u.SetKind(kind.Original)
	if role, isBinding := u.Object["roleRef"].(map[string]any); isBinding {
		role["apiGroup"], role["kind"] = u.GroupVersionKind().Group, "ClusterRole"
		if role["namespace"] != nil {
			role["kind"] = "Role"
		}
		delete(role, "namespace")
	}
}
