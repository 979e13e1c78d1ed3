package draft_test

import (
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/restoretest"
)

func configMap(metadata string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {" + metadata + "}}"
}

func TestAddOnsAreThePlatformsWhoeverInstalledThem(t *testing.T) {
	for metadata, want := range map[string]bool{
		"name: coredns, namespace: kube-system":                                               true,
		"name: agent, namespace: kube-system, labels: {addonmanager.kubernetes.io/mode: any}": true,
		"name: router, namespace: openshift-ingress":                                          true,
		"name: sealing-key, namespace: kube-system":                                           false,
		"name: coredns, namespace: shop":                                                      false,
	} {
		o := restoretest.Object(t, configMap("managedFields: [{manager: helm}], "+metadata))
		if got := new(draft.Draft).PlatformOwns(o); got != want {
			t.Errorf("%s: got %t", metadata, got)
		}
	}
}

func TestWhatIsLeftToAController(t *testing.T) {
	pod := func(owner string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: shop, ownerReferences: [{" + owner + ", name: db, controller: true}]}}"
	}
	ofSet, set := pod("apiVersion: apps/v1, kind: StatefulSet"), restoretest.Workload("StatefulSet", "db", "")
	for name, c := range map[string]struct {
		pod, stored, live, said string
		restored                bool
	}{
		"its controller is restored": {pod: ofSet, stored: set},
		"its controller is live":     {pod: ofSet, live: set},
		"its controller is nowhere":  {pod: ofSet, restored: true},
		"its operator is nowhere":    {pod: pod("apiVersion: example.com/v1, kind: Database"), said: "gap operator-missing"},
	} {
		route := draft.Route{Relations: relation.Builtin(), Catalog: object.NewCatalog(nil)}
		d, _, err := draft.Make(route, draft.Input{Objects: restoretest.Objects(t, c.pod, c.stored)})
		if err != nil {
			t.Fatal(err)
		}
		if said := restoretest.Said(d.Skip(restoretest.Live(t, c.live))); said != c.said || len(d.Restored(object.Pod)) > 0 != c.restored {
			t.Errorf("%s: got %q and %d pods", name, said, len(d.Restored(object.Pod)))
		}
	}
}

func TestMappingsThatCannotHoldAreRefused(t *testing.T) {
	objects := restoretest.Objects(t, configMap("name: same, namespace: a"), configMap("name: same, namespace: b"))
	for from, refused := range map[string]map[string]bool{"a": {"c": false, "b": true}, "absent": {"c": true}, "unselected": {"c": false}} {
		for to, want := range refused {
			route := draft.Route{Mappings: rewrite.Renaming(map[string]string{from: to}), Relations: relation.Builtin(), Catalog: object.NewCatalog(nil)}
			if _, _, err := draft.Make(route, draft.Input{Objects: objects, Unselected: []string{"unselected"}}); report.IsRefusal(err) != want {
				t.Errorf("%s to %s: got %v", from, to, err)
			}
		}
	}
}

func TestWhichDifferencesAreNoGap(t *testing.T) {
	const role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}}"
	settings := configMap("name: settings, namespace: shop")
	for name, c := range map[string]struct {
		route                draft.Route
		object, change       string
		protected, tolerated bool
	}{
		"an app's data":        {object: settings, change: "data.color"},
		"the policy none":      {route: draft.Route{LeaveChosen: true}, object: settings, change: "data.color", tolerated: true},
		"an injected label":    {object: settings, change: "metadata.labels.field.cattle.io/project", tolerated: true},
		"a user's label":       {object: settings, change: "metadata.labels.team"},
		"a role":               {object: role, change: "rules"},
		"a role, in a clone":   {route: draft.Route{Clone: true}, object: role, change: "rules", protected: true, tolerated: true},
		"the platform's class": {object: "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}}", change: "provisioner", tolerated: true},
	} {
		live := restoretest.Object(t, c.object)
		it := restoretest.Draft(t, c.route, c.object).Item(live.Key)
		if protected, excuse := it.Protect(live), it.Tolerate(live, []string{c.change}); protected != "" != c.protected || excuse != "" != c.tolerated {
			t.Errorf("%s: got %q and %q", name, protected, excuse)
		}
	}
}

func TestWhenARouteGetsItsGeneratedHostBack(t *testing.T) {
	route := func(host string) string {
		return `{apiVersion: route.openshift.io/v1, kind: Route, spec: {host: ` + host + `},
			metadata: {name: web, namespace: shop, annotations: {openshift.io/host.generated: "true"}}}`
	}
	const generated = "web-shop.apps.example"
	for name, c := range map[string]struct {
		home       bool
		live, want string
	}{
		"someone has set another": {home: true, live: route("shop.example.com"), want: generated},
		"it was generated anew":   {home: true, live: route("web-shop.apps.other")},
		"it is gone":              {home: true},
		"in another cluster":      {live: route("shop.example.com")},
	} {
		d := restoretest.Draft(t, draft.Route{SameCluster: c.home}, route(generated))
		err := d.Reclaim(restoretest.Live(t, c.live))
		if got := d.Item(restoretest.Object(t, route(generated)).Key).Object.Get("spec.host").Str; got != c.want || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
