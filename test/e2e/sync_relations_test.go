package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

// withRelations returns the flags for a view of a shared cluster in which it has Relations, as list answers.
func withRelations(t *testing.T, c *labtest.Cluster, list http.HandlerFunc) []string {
	return apiProxy(t, c, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch r.URL.Path {
		case "/apis":
			r.Header.Set("Accept", "application/json")
			r.Header.Set("Accept-Encoding", "identity")
			served := httptest.NewRecorder()
			next.ServeHTTP(served, r)
			var all metav1.APIGroupList
			if err := json.Unmarshal(served.Body.Bytes(), &all); err != nil {
				t.Error(err)
			}
			version := metav1.GroupVersionForDiscovery{GroupVersion: "davit.dev/v1alpha1", Version: "v1alpha1"}
			all.Groups = append(slices.DeleteFunc(all.Groups, func(g metav1.APIGroup) bool { return g.Name == "davit.dev" }),
				metav1.APIGroup{Name: "davit.dev", Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version})
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(all)
		case "/apis/davit.dev/v1alpha1":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "davit.dev/v1alpha1",
				"resources": [{"name": "relations", "kind": "Relation", "verbs": ["get", "list"]}]}`)
		case "/apis/davit.dev/v1alpha1/relations":
			w.Header().Set("Content-Type", "application/json")
			list(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func TestSyncFollowsTheClustersRelationsIfItMay(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	listed := withRelations(t, a.cluster, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"kind": "RelationList", "apiVersion": "davit.dev/v1alpha1", "metadata": {}, "items": [
			{"kind": "Relation", "apiVersion": "davit.dev/v1alpha1", "metadata": {"name": "includes"}, "spec": {"from": ["ConfigMap", "Pod"],
			"references": [{"to": "ConfigMap", "name": "metadata.annotations.includes"}]}}]}`)
	})
	forbidden := withRelations(t, a.cluster, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Forbidden", "code": 403}`)
	})
	a.cluster.Apply(t, a.namespace, document("v1", "Pod", "reader, annotations: {includes: read}", "spec: {containers: [{name: c, image: none}]}"))
	a.write("app.yaml", configMap("main, annotations: {includes: part}", ""))
	a.write("parts.yaml", configMap("part", ""), configMap("read", "")).sync(listed...).wantQuiet()

	a.write("parts.yaml").sync(append(forbidden, "--prune", "--dry-run")...).wantQuiet()
	a.sync(append(listed, "--prune")...).wantFinding(report.StillReferenced, report.Warning).wantFinding(report.ObjectHeld, report.Warning)
	a.wantLive("configmaps", "main", "read")
}
