package plan

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// harmless lists, by the ends of their paths, the values that ask for what a
// server without the field does anyway. An empty value stands for any.
var harmless = []struct{ field, value string }{
	{".hostUsers", "true"},
	{".recursiveReadOnly", "Disabled"},
	{".resizePolicy.resourceName", ""},
	{".resizePolicy.restartPolicy", ""},
	{".seLinuxChangePolicy", "Recursive"},
	{".supplementalGroupsPolicy", "Merge"},
	{".updateStrategy.rollingUpdate.maxUnavailable", "1"},
}

// normalised lists, by kind, the fields that every server knows, and clears where they have no meaning.
var normalised = map[schema.GroupKind][]string{
	// They depend on the Service's type or its session affinity.
	object.Service: {
		"spec.allocateLoadBalancerNodePorts", "spec.clusterIP", "spec.clusterIPs", "spec.externalTrafficPolicy",
		"spec.healthCheckNodePort", "spec.internalTrafficPolicy", "spec.ipFamilies", "spec.ipFamilyPolicy",
		"spec.loadBalancerClass", "spec.ports.nodePort", "spec.sessionAffinityConfig",
	},
	// Only a Secret's name is kept.
	{Kind: "ServiceAccount"}:                           {"secrets"},
	{Group: "discovery.k8s.io", Kind: "EndpointSlice"}: {"endpoints.deprecatedTopology"},
	// The server puts in who is asking.
	{Group: "certificates.k8s.io", Kind: "CertificateSigningRequest"}: {"spec.extra", "spec.groups", "spec.uid"},
}

// CheckKept notes the fields of a write that are missing from the server's answer.
// A server drops without a word what its version does not know, and what lies behind
// a feature gate that is off. Custom resources are checked against their definitions instead.
func (s *Step) CheckKept(sent []byte, answer *object.Object) {
	if answer != nil && cluster.IsBuiltInGroup(s.Key.Group) {
		s.Dropped = append(s.Dropped, droppedFields(s.Key.GroupKind().WithVersion(answer.Version()), sent, answer.Raw)...)
		slices.Sort(s.Dropped)
		s.Dropped = slices.Compact(s.Dropped)
	}
}

func (s *Step) droppedFinding() report.Findings {
	if len(s.Dropped) == 0 || s.Action == report.Skip || s.Action == report.Hold {
		return nil
	}
	return report.Findings{s.Finding(report.FieldsDropped, "loses %s, which the API server does not keep", report.Some(s.Dropped, 5)).
		Remedyf("use a Kubernetes version that has these fields, turn their feature gates on, or see whether a mutating webhook removes them")}
}

// droppedFields ignores the places of items in lists: a server may add or reorder
// items, and a field that it drops, it drops from all of them.
func droppedFields(kind schema.GroupVersionKind, sent, answer []byte) (dropped []string) {
	kept := pathsOf(answer)
	var typed sets.Set[string]
	eachValue(sent, func(path string, value gjson.Result) {
		if kept.Has(path) || isHarmless(path, value) || isNormalised(kind.GroupKind(), path) {
			return
		}
		// Most zeros are omitted since they mean nothing, but not all, as in hostUsers: false.
		if isZero(value) {
			if typed == nil {
				typed = pathsOf(reencode(kind, sent))
			}
			if value.Type == gjson.String || !typed.Has(path) {
				return
			}
		}
		dropped = append(dropped, path)
	})
	return dropped
}

func isHarmless(path string, value gjson.Result) bool {
	for _, h := range harmless {
		if strings.HasSuffix(path, h.field) && (h.value == "" || h.value == value.String()) {
			return true
		}
	}
	return false
}

func isNormalised(kind schema.GroupKind, path string) bool {
	return slices.ContainsFunc(normalised[kind], func(field string) bool { return strings.HasPrefix(path+".", field+".") })
}

func isZero(value gjson.Result) bool {
	return value.Raw == "false" || value.Raw == "0" || value.Raw == `""`
}

// reencode returns an object as a server that knows all its fields would, or nil for a kind that davit does not know.
func reencode(kind schema.GroupVersionKind, raw []byte) []byte {
	typed, err := scheme.Scheme.New(kind)
	if err != nil || json.Unmarshal(raw, typed) != nil {
		return nil
	}
	raw, _ = json.Marshal(typed)
	return raw
}

func pathsOf(raw []byte) sets.Set[string] {
	paths := sets.New[string]()
	eachValue(raw, func(path string, _ gjson.Result) { paths.Insert(path) })
	return paths
}

// eachValue visits the strings, numbers and booleans in the part of an object that a server stores as it is given.
func eachValue(raw []byte, visit func(path string, value gjson.Result)) {
	var walk func(path string, value gjson.Result)
	walk = func(path string, value gjson.Result) {
		switch {
		case path == "metadata", path == "status", path == "stringData", value.Type == gjson.Null:
		case value.Type == gjson.JSON:
			value.ForEach(func(name, child gjson.Result) bool {
				if value.IsArray() {
					walk(path, child)
				} else {
					walk(strings.TrimPrefix(path+"."+name.Str, "."), child)
				}
				return true
			})
		default:
			visit(path, value)
		}
	}
	walk("", gjson.ParseBytes(raw))
}
