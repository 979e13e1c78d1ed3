package plan

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

func TestWhichFieldsAServerHasDropped(t *testing.T) {
	raw := func(text string) []byte {
		data, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	for name, c := range map[string]struct{ sent, answer, want string }{
		"an unknown field":        {"spec: {hostname: a, novelty: [1]}", "spec: {hostname: a}", "spec.novelty"},
		"a zero that counts":      {"spec: {hostUsers: false}", "spec: {}", "spec.hostUsers"},
		"zeros that do not":       {`spec: {hostPID: false, hostname: "", nodeSelector: {}, volumes: [], priority: null}`, "spec: {}", ""},
		"what is done anyway":     {"spec: {hostUsers: true, securityContext: {supplementalGroupsPolicy: Merge}}", "spec: {}", ""},
		"what is not":             {"spec: {securityContext: {supplementalGroupsPolicy: Strict}}", "spec: {}", "spec.securityContext.supplementalGroupsPolicy"},
		"another form of a value": {"spec: {overhead: {memory: 0.5Gi}}", "spec: {overhead: {memory: 512Mi}}", ""},
		"what servers own":        {"{metadata: {namespace: a}, status: {phase: Running}, stringData: {a: b}}", "{}", ""},
		"an item is put first":    {"spec: {containers: [{name: a, tty: true}]}", "spec: {containers: [{name: proxy}, {name: a, tty: true}]}", ""},
		"a field of an item": {
			"spec: {containers: [{name: a, lifecycle: {stopSignal: SIGINT}}]}", "spec: {containers: [{name: a, lifecycle: {}}]}",
			"spec.containers.lifecycle.stopSignal",
		},
	} {
		if got := strings.Join(droppedFields(schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, raw(c.sent), raw(c.answer)), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatAServerNormalisesIsNotDropped(t *testing.T) {
	for _, c := range []struct{ group, kind, sent, want string }{
		{"", "Service", `{"spec": {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 60}}}}`, ""},
		{"", "Service", `{"spec": {"internalTrafficPolicy": "Cluster", "ipFamilies": ["IPv4"], "ports": [{"nodePort": 30000}]}}`, ""},
		{"", "Service", `{"spec": {"trafficDistribution": "PreferClose"}}`, "spec.trafficDistribution"},
		{"", "ServiceAccount", `{"secrets": [{"namespace": "shop"}]}`, ""},
		{"discovery.k8s.io", "EndpointSlice", `{"endpoints": [{"deprecatedTopology": {"a/b": "c"}}]}`, ""},
		{"apps", "StatefulSet", `{"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 1}}}}`, ""},
		{"apps", "StatefulSet", `{"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}}`, "spec.updateStrategy.rollingUpdate.maxUnavailable"},
	} {
		kind := schema.GroupVersionKind{Group: c.group, Version: "v1", Kind: c.kind}
		if got := strings.Join(droppedFields(kind, []byte(c.sent), []byte("{}")), " "); got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.kind, c.sent, got, c.want)
		}
	}
}
