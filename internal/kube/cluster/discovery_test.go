package cluster

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAKindGoesToTheResourceThatHoldsItsObjects(t *testing.T) {
	group := &metav1.APIGroup{Name: "template.openshift.io", PreferredVersion: metav1.GroupVersionForDiscovery{Version: "v1"}}
	resources := groupResources(group, map[string][]metav1.APIResource{"template.openshift.io/v1": {
		{Name: "processedtemplates", Kind: "Template", Verbs: []string{"create"}},
		{Name: "templates", Kind: "Template", Verbs: []string{"create", "get", "list"}},
	}})
	if len(resources) != 1 || resources[0].Plural != "templates" {
		t.Errorf("got %+v", resources)
	}
}
