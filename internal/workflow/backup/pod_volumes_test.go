package backup

import (
	"fmt"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

func TestDataOutsideClaimsIsReportedOnceForEachWorkload(t *testing.T) {
	const spec = `spec: {volumes: [{name: v, hostPath: {path: /srv}}], containers: [{volumeMounts: [{name: v}]}]}`
	pod := func(name, metadata string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, %s}`, name, metadata, spec)
	}
	const (
		ofWeb  = `namespace: shop, labels: {pod-template-hash: h}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-h, controller: true}], `
		ofNode = `namespace: shop, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, controller: true}]`
		head   = `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: web}, `
		web    = head + `spec: {replicas: 0, template: {` + spec + `}}}`
		optIn  = head + `status: {readyReplicas: 1}, spec: {template: {metadata: {annotations: {backup.velero.io/backup-volumes: v}}, spec: {volumes: [{name: v, emptyDir: {}}], containers: [{}]}}}}`
	)
	for name, c := range map[string]struct{ objects, want []string }{
		"a workload and its pods": {[]string{web, pod("a", ofWeb), pod("b", ofWeb)}, []string{"gap host-path-left-out web"}},
		"a workload alone":        {[]string{web}, []string{"gap host-path-left-out web"}},
		"pods alone":              {[]string{pod("a", ofWeb), pod("b", ofWeb)}, []string{"gap host-path-left-out web"}},
		"allowed on a pod":        {[]string{web, pod("a", ofWeb+"annotations: {davit.dev/allow: host-path-left-out}")}, []string{"note host-path-left-out web"}},
		"opted out":               {[]string{web, pod("a", ofWeb+"annotations: {backup.velero.io/backup-volumes-excludes: v}")}, []string{"note host-path-left-out web"}},
		"the platform's":          {[]string{pod("a", ofNode), pod("b", "namespace: kube-system")}, nil},
		"an opt-in with no pod":   {[]string{optIn}, []string{"gap opt-in-unmet web"}},
	} {
		var volumes podVolumes
		rep := report.New("backup", "b")
		for _, text := range c.objects {
			raw, err := yaml.YAMLToJSON([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			o, err := object.Parse(raw)
			if err != nil {
				t.Fatal(err)
			}
			volumes.note(o)
		}
		volumes.account(rep, false)
		var got []string
		for _, f := range rep.Findings {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Code, " ", f.Key.Name))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
