package cluster_test

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/test/lab/labtest"
)

// The predicates go by the server's words, so they are held to a real server's.
func TestTheServersRefusalsAreToldApart(t *testing.T) {
	t.Parallel()
	lab, client := labtest.APIServer(t), connect(t, cluster.Options{}, nil)
	ns, restricted := lab.Namespace(t), lab.Namespace(t, "pod-security.kubernetes.io/enforce=restricted")
	lab.Apply(t, ns, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {secrets: "0"}}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, max: {cpu: "1"}}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 1}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: `+ns+`}, webhooks: [{
  name: down.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: `+ns+`, name: absent}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+ns+`}},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}]}`)
	lab.DeleteLater(t, "validatingwebhookconfiguration", ns)
	nobody, err := cluster.New(lab.As(t, ns, "default").Config, cluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	create := func(c *cluster.Client, r object.Resource, namespace, spec string) func() error {
		return func() error {
			body := fmt.Appendf(nil, `{"metadata": {"name": "x"}, "spec": {%s}}`, spec)
			_, err := c.Create(t.Context(), r, namespace, body, cluster.WriteOptions{DryRun: true})
			return err
		}
	}
	patch := func(kind types.PatchType, body string) func() error {
		return func() error {
			_, err := client.Patch(t.Context(), cluster.Services.Resource, ns, "s", kind, []byte(body), cluster.WriteOptions{})
			return err
		}
	}
	pod := func(namespace, spec, container string) func() error {
		return create(client, cluster.Pods.Resource, namespace, spec+`"containers": [{`+container+`"name": "c", "image": "i"}]`)
	}
	service := func(ip string) func() error {
		return func() error { // A dry run does not see every address that is taken.
			body := fmt.Appendf(nil, `{"metadata": {"name": "x"}, "spec": {"clusterIP": %q, "ports": [{"port": 1}]}}`, ip)
			_, err := client.Create(t.Context(), cluster.Services.Resource, ns, body, cluster.WriteOptions{})
			return err
		}
	}
	taken := lab.Kubectl(t, "get", "service/s", "-n", ns, "-o=jsonpath={.spec.clusterIP}")
	predicates := map[string]func(error) bool{
		"security": cluster.ViolatesPodSecurity, "quota": cluster.ExceedsQuota, "limits": cluster.ViolatesResourceLimits,
		"unready": cluster.IsNamespaceUnready, "priority": cluster.LacksPriorityClass, "permission": cluster.LacksPermission,
		"unserved": cluster.IsKindNotServed, "stale": cluster.IsStaleWrite, "webhook": cluster.IsWebhookDown,
		"malformed": cluster.IsMalformedApply, "allocated": cluster.IsAlreadyAllocated,
		"address": func(err error) bool { return cluster.IsInvalidField(err, "spec.clusterIP", "spec.ipFamilies") },
	}
	for _, c := range []struct {
		try  func() error
		want []string
	}{
		{pod(ns, "", ""), nil},
		{pod(restricted, "", ""), []string{"security"}},
		{pod(ns, "", `"resources": {"limits": {"cpu": "2"}},`), []string{"limits"}},
		{pod(ns, `"serviceAccountName": "absent",`, ""), []string{"unready"}},
		{pod(ns, `"priorityClassName": "absent",`, ""), []string{"priority"}},
		{create(client, cluster.Secrets.Resource, ns, ""), []string{"limits", "quota"}},
		{create(nobody, cluster.Secrets.Resource, ns, ""), []string{"permission"}},
		{create(client, cluster.ConfigMaps.Resource, ns, ""), []string{"webhook"}},
		{create(client, object.Resource{Group: "absent.example.com", Version: "v1", Plural: "things"}, "", ""), []string{"unserved"}},
		{create(client, cluster.Secrets.Resource, ns+"-absent", ""), nil},
		{service(taken), []string{"address", "allocated"}},
		{service("192.0.2.1"), []string{"address"}},
		{patch(types.MergePatchType, `{"metadata": {"resourceVersion": "1"}}`), []string{"stale"}},
		{patch(types.ApplyPatchType, `{"apiVersion": "v1", "kind": "Service", "spec": {"ports": 1}}`), []string{"malformed"}},
	} {
		labtest.Eventually(t, func() error { // Admission learns of quotas and webhooks a moment late.
			var got []string
			err := c.try()
			for name, matches := range predicates {
				if matches(fmt.Errorf("wrapped: %w", err)) {
					got = append(got, name)
				}
			}
			if slices.Sort(got); !slices.Equal(got, c.want) {
				return fmt.Errorf("%w passes for %q, want %q", err, got, c.want)
			}
			return nil
		})
	}
}

func TestGetByKeysAnswersForEveryKey(t *testing.T) {
	t.Parallel()
	ns, client := labtest.APIServer(t).Namespace(t), connect(t, cluster.Options{}, nil)
	catalog, err := client.Discover(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	keys := []object.Key{object.NamespaceKey(ns), object.ClaimKey(ns, "absent"), {Group: "absent.example.com", Kind: "Thing", Name: "x"}}
	found := client.GetByKeys(t.Context(), catalog, keys)
	for i, key := range keys {
		if got, answered := found[key]; !answered || got.Err != nil || (got.Object != nil) != (i == 0) {
			t.Errorf("%s: %+v", key, got)
		}
	}
}
