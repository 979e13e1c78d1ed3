package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/test/lab/labtest"
)

// quotingPolicy refuses each change to one Secret, and quotes both versions.
const quotingPolicy = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [secrets], resourceNames: [pin]}]},
  validations: [{expression: "false", messageExpression: "'frozen at ' + string(oldObject.data.pin) + ', not ' + string(object.data.pin)"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {
  policyName: %[1]s, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}}}`

func freezePin(t *testing.T, c *labtest.Cluster, ns string) {
	t.Helper()
	c.Apply(t, ns, fmt.Sprintf(quotingPolicy, ns))
	c.DeleteLater(t, "validatingadmissionpolicy/"+ns, "validatingadmissionpolicybinding/"+ns)
	labtest.Eventually(t, func() error {
		if _, err := c.TryKubectl(t, "label", "secret/pin", "-n", ns, "--dry-run=server", "a=b"); err == nil {
			return fmt.Errorf("policy %s is not yet in force", ns)
		}
		return nil
	})
}

func TestNoSecretIsShown(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	ns := c.Namespace(t)
	d := newDavit(t).withQuickKey().withEnv("KUBECONFIG=" + c.Kubeconfig)
	discreet := func(r *result, phrase string) {
		t.Helper()
		r.wantText(phrase)
		for _, value := range []string{"kestrel", "merlin", "7310552"} {
			if said := r.Stdout + r.Stderr; strings.Contains(said, value) || strings.Contains(said, base64.StdEncoding.EncodeToString([]byte(value))) {
				t.Errorf("%s is shown by %v", value, r)
			}
		}
	}
	app := func(command, fields string) *result {
		return d.withFile("app.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: pin}, "+fields+"}").
			run(command, "app.yaml", "--name", ns, "-n", ns, "--inventory-namespace", ns)
	}
	app("sync", "stringData: {pin: kestrel}").wantCode(0)
	d.ok("backup", "create", "b", "-n", ns, "--include-resources", "secrets")

	for _, command := range []string{"diff", "sync"} {
		discreet(app(command, "stringdata: {pin: merlin}"), "stringdata")
		discreet(app(command, "stringData: {pin: 7310552}"), "pin")
		discreet(app(command, "stringData: {pin:merlin}"), "pin")
	}
	discreet(d.withFile("patch.yaml", "- {target: {kind: Secret, name: pin}, patch: {metadata: {labels: {release: 2}}}}").
		run("restore", "create", "--from-backup", "b", "--existing-resource-policy", "update", "--patch", "patch.yaml"), "labels")

	freezePin(t, c, ns)
	discreet(app("sync", "stringData: {pin: merlin}"), "frozen at ***, not ***")
}

// testRestoreShowsNoSecret leaves the operator's log to testHandover, which looks for "hush-".
func testRestoreShowsNoSecret(t *testing.T, s *operatorSite) {
	m := s.team(t)
	pin := func(value string) {
		s.c.Apply(t, m.namespace, "{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: "+value+"}}")
	}
	pin("hush-kestrel")
	m.backUp("b", "includeResources: [secrets], includeNames: [pin]")
	pin("hush-merlin")
	freezePin(t, s.c, m.namespace)
	m.apply("Restore", "refused", "fromBackup: b, existingResourcePolicy: update")
	m.until("Restore", "refused", func(status v1alpha1.RunStatus) bool { return status.Phase.Finished() })
	labtest.Eventually(t, func() error {
		events := m.get("events", "--field-selector=involvedObject.kind=Restore", "-o=json")
		if !strings.Contains(events, "frozen at ***, not ***") {
			return fmt.Errorf("no event has the refusal: %s", events)
		}
		return nil
	})
	said := m.get("restores,events", "-o=json")
	for _, value := range []string{"hush-kestrel", "hush-merlin"} {
		if strings.Contains(said, value) || strings.Contains(said, base64.StdEncoding.EncodeToString([]byte(value))) {
			t.Errorf("%s is shown by %s", value, said)
		}
	}
}
