package services

import (
	"strings"
	"testing"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/restoretest"
)

func TestAServiceYieldsOnlyTheAddressesThatItCannotHave(t *testing.T) {
	own, other := cluster.Services.Key("shop", "web"), cluster.Services.Key("other", "web")
	for name, c := range map[string]struct {
		Addresses
		clone      bool
		kept, said string
	}{
		"free":            {kept: "10.0.0.9 30080"},
		"its own":         {Addresses: Addresses{Taken: map[string]object.Key{"30080": own, "10.0.0.9": own}}, kept: "10.0.0.9 30080"},
		"a port is taken": {Addresses: Addresses{Taken: map[string]object.Key{"30080": other}}, kept: "10.0.0.9", said: "gap node-port-taken"},
		"out of range":    {Addresses: Addresses{OutOfRange: map[string]bool{"10.0.0.9": true}}, kept: "30080", said: "gap cluster-ip-lost"},
		"by its original": {Addresses: Addresses{Taken: map[string]object.Key{"10.0.0.9": own}}, clone: true, kept: "30080", said: "note cluster-ip-lost"},
	} {
		source := restoretest.Object(t, "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, "+
			"spec: {clusterIP: 10.0.0.9, ports: [{port: 80, nodePort: 30080}]}}")
		it := &draft.Item{Key: own, Source: source, Desired: plan.Desired{Object: source}}
		if c.clone {
			it.Key.Namespace = "copy"
		}
		findings, err := Yield(&draft.Draft{Items: []*draft.Item{it}}, c.Addresses)
		if kept := strings.Join(addressesOf(it.Object), " "); err != nil || kept != c.kept || restoretest.Said(findings) != c.said {
			t.Errorf("%s: got %q, %q, %v", name, kept, restoretest.Said(findings), err)
		}
	}
}
