package copies

import (
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/inert"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/restoretest"
)

func TestWhenAScheduleIsHeld(t *testing.T) {
	const schedule = "{apiVersion: davit.dev/v1alpha1, kind: Schedule, metadata: {name: nightly, namespace: shop}, spec: {schedule: '@daily'}}"
	home := archive.ClusterAlias("source")
	for name, c := range map[string]struct {
		Rules
		suspended bool
		said      string
	}{
		"at home":           {Rules: Rules{SourceID: "source", TargetAlias: home}},
		"elsewhere":         {Rules: Rules{SourceID: "source", TargetAlias: "other"}, suspended: true, said: "warning schedule-held"},
		"of unknown origin": {suspended: true, said: "warning schedule-held"},
		"taken over":        {Rules: Rules{SourceID: "source", Activate: []inert.Class{inert.Schedules}}, said: "note schedule-taken-over"},
		"moved":             {Rules: Rules{SourceID: "source", Move: true}, said: "note schedule-taken-over"},
	} {
		d := restoretest.Draft(t, draft.Route{}, schedule)
		_, err := c.Hold(c.Find(d.Items), restoretest.Live(t))
		it := d.Restored(object.Schedule)[0]
		if said := restoretest.Said(it.IfCreated); err != nil || it.Object.Get("spec.suspend").Bool() != c.suspended || said != c.said {
			t.Errorf("%s: got %s, %q, %v", name, it.Object.Get("spec"), said, err)
		}
	}
}

func TestWhenABindingIsHeld(t *testing.T) {
	binding := func(group string) string {
		return "{apiVersion: elbv2.k8s.aws/v1beta1, kind: TargetGroupBinding, metadata: {name: web, namespace: shop}, spec: {targetGroupARN: " + group + "}}"
	}
	home, cloned := archive.ClusterAlias("source"), map[string]bool{"shop": true}
	for name, c := range map[string]struct {
		Rules
		patched, live, said string
		held, sameAddress   bool
	}{
		"at home":            {Rules: Rules{SourceID: "source", TargetAlias: home}},
		"in a clone":         {Rules: Rules{SourceID: "source", TargetAlias: home, Cloned: cloned}, held: true, said: "note binding-held"},
		"elsewhere":          {Rules: Rules{SourceID: "source", TargetAlias: "other"}, held: true, said: "gap binding-held"},
		"of unknown origin":  {held: true, said: "gap binding-held"},
		"a tenant at home":   {sameAddress: true},
		"a tenant elsewhere": {Rules: Rules{SourceID: "source", TargetAlias: "other"}, sameAddress: true, held: true, said: "gap binding-held"},
		"activated":          {Rules: Rules{Activate: []inert.Class{inert.Bindings}}, said: "warning binding-shared"},
		"activated before":   {live: binding("production")},
		"moved":              {Rules: Rules{Move: true}, said: "gap binding-shared"},
		"patched":            {patched: binding("drill")},
		"bound to its own":   {live: binding("drill"), held: true, said: "note binding-held"},
	} {
		d := restoretest.Draft(t, draft.Route{SameCluster: c.sameAddress}, binding("production"))
		it := d.Item(restoretest.Object(t, binding("a")).Key)
		if c.patched != "" {
			it.Object = restoretest.Object(t, c.patched)
		}
		findings := c.HoldBindings(d, c.Bindings(d), restoretest.Live(t, c.live))
		if said := restoretest.Said(append(findings, it.IfCreated...)); it.Skip != "" != c.held || said != c.said {
			t.Errorf("%s: got %q and %q", name, it.Skip, said)
		}
	}
}

func TestBindingThatMovesWithinItsClusterIsShared(t *testing.T) {
	d := restoretest.Draft(t, draft.Route{SameCluster: true, Mappings: rewrite.Renaming(map[string]string{"shop": "store"})},
		"{apiVersion: elbv2.k8s.aws/v1beta1, kind: TargetGroupBinding, metadata: {name: web, namespace: shop}, spec: {targetGroupARN: a}}")
	r := Rules{Move: true}
	if said := restoretest.Said(r.HoldBindings(d, r.Bindings(d), restoretest.Live(t))); said != "gap binding-shared" {
		t.Errorf("got %q", said)
	}
}

func TestWhenTheLoadBalancerControllerIsHeld(t *testing.T) {
	controller := func(args string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: lbc, namespace: aws}, spec: {template: {metadata: {labels: {app: lbc}},
			spec: {containers: [{name: main, image: "eks/aws-load-balancer-controller:v3", args: [--ingress-class=alb, ` + args + `]}]}}}}`
	}
	const service = "{apiVersion: v1, kind: Service, metadata: {name: hook, namespace: aws}, spec: {selector: {app: lbc}}}"
	const webhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: lbc},
		webhooks: [{name: a, clientConfig: {service: {name: hook, namespace: aws}}}]}`
	production, drill := controller("--cluster-name=production"), controller("--cluster-name=drill")
	for name, c := range map[string]struct {
		Rules
		stored, patched, live, said string
		held, webhookHeld           bool
	}{
		"in a rehearsal":      {stored: production, held: true, webhookHeld: true, said: "gap binding-held"},
		"with two arguments":  {stored: controller("--cluster-name, production"), held: true, webhookHeld: true, said: "gap binding-held"},
		"under another name":  {stored: production, patched: drill},
		"beside the target's": {stored: production, live: drill, held: true, said: "note binding-held"},
		"activated":           {Rules: Rules{Activate: []inert.Class{inert.Bindings}}, stored: production},
		"moved":               {Rules: Rules{Move: true}, stored: production},
	} {
		d := restoretest.Draft(t, draft.Route{}, c.stored, service, webhook)
		it, hook := d.Restored(object.Deployment)[0], d.Item(restoretest.Object(t, webhook).Key)
		if c.patched != "" {
			it.Object = restoretest.Object(t, c.patched)
		}
		said := restoretest.Said(c.HoldBindings(d, c.Bindings(d), restoretest.Live(t, c.live)))
		if it.Skip != "" != c.held || hook.Skip != "" != c.webhookHeld || said != c.said {
			t.Errorf("%s: got %q, %q and %q", name, it.Skip, hook.Skip, said)
		}
	}
}

func TestRestoredDatabaseLeavesItsArchiveAlone(t *testing.T) {
	const database = `{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: db, namespace: shop},
		spec: {backup: {barmanObjectStore: {destinationPath: "s3://wal"}}}}`
	for name, c := range map[string]struct {
		Rules
		live     string
		archives bool
		said     string
	}{
		"after a loss":    {said: "gap archive-held"},
		"as a clone":      {Rules: Rules{Cloned: map[string]bool{"shop": true}}, said: "note archive-held"},
		"one that exists": {live: database, archives: true},
		"activated":       {Rules: Rules{Activate: []inert.Class{inert.Archives}}, archives: true},
		"moved":           {Rules: Rules{Move: true}, archives: true},
	} {
		d := restoretest.Draft(t, draft.Route{}, database)
		_, err := c.Hold(c.Find(d.Items), restoretest.Live(t, c.live))
		it := d.Item(restoretest.Object(t, database).Key)
		if said := restoretest.Said(it.IfCreated); err != nil || it.Object.Get("spec.backup.barmanObjectStore").Exists() != c.archives || said != c.said {
			t.Errorf("%s: got %s, %q, %v", name, it.Object.Get("spec"), said, err)
		}
	}
}

func TestAClonedDeployerLeavesItsOriginalsObjectsAlone(t *testing.T) {
	const release = `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: db, namespace: shop},
		spec: {targetNamespace: shop}, status: {storageNamespace: shop}}`
	cloned := map[string]bool{"shop": true}
	for name, c := range map[string]struct {
		Rules
		suspended, keepsStatus bool
		said                   string
	}{
		"after a loss": {keepsStatus: true},
		"as a clone":   {Rules: Rules{Cloned: cloned}, suspended: true, said: "note gitops-held"},
		"activated":    {Rules: Rules{Cloned: cloned, Activate: []inert.Class{inert.GitOps}}},
	} {
		d := restoretest.Draft(t, draft.Route{}, release)
		_, err := c.Hold(c.Find(d.Items), restoretest.Live(t))
		it := d.Item(restoretest.Object(t, release).Key)
		said := restoretest.Said(it.IfCreated)
		if err != nil || it.Object.Get("spec.suspend").Bool() != c.suspended || (it.Status != nil) != c.keepsStatus || said != c.said {
			t.Errorf("%s: got %s, status %v, %q, %v", name, it.Object.Get("spec"), it.Status, said, err)
		}
	}
}
