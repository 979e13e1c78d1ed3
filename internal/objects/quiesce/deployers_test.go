package quiesce

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/deployer"
)

// planOffline plans to stop the first object, which the second owns, in a cluster that has these deployers.
func planOffline(t *testing.T, pausing *Pausing, workload, owner string, deployers ...string) *Plan {
	t.Helper()
	parse := func(text string) *object.Object {
		o, err := object.Parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return o
	}
	source := func(context.Context, schema.GroupKind, string, string) (found []*object.Object, _ error) {
		for _, text := range deployers {
			found = append(found, parse(text))
		}
		return found, nil
	}
	o := parse(workload)
	p := &Plan{
		Workloads: []Workload{{Key: o.Key, Seen: o}}, catalog: object.NewCatalog(nil), request: Request{Pausing: pausing, Relations: relation.Builtin()},
		owners: map[types.UID]*object.Object{"owner": parse(owner)}, families: map[object.Key]*family{},
		deployers: &deployer.Finder{Source: source, Unpaused: Original},
	}
	if err := p.planPauses(t.Context()); err != nil {
		t.Fatal(err)
	}
	return p
}

const (
	fluxMark = `"labels": {"kustomize.toolkit.fluxcd.io/namespace": "n", "kustomize.toolkit.fluxcd.io/name": "shop"}`
	operated = `{"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"namespace": "n", "name": "db", "uid": "owner", ` + fluxMark + `}}`
	isOwned  = `"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "owner", "controller": true}]`
)

func statefulSetWith(metadata string) string {
	return `{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"namespace": "n", "name": "db", ` + metadata + `}}`
}

func TestAHubMattersOnlyForWhatIsStopped(t *testing.T) {
	for metadata, want := range map[string]int{fluxMark: 1, isOwned: 0, fluxMark + ", " + isOwned: 0} {
		p := planOffline(t, &Pausing{}, statefulSetWith(metadata), operated)
		if got := p.Findings.With(report.GitOpsNotPaused); len(got) != want {
			t.Errorf("with %s: got %q", metadata, got.Lines())
		}
	}
}

func TestAnAllowanceOnlyEndsTheWaitForASync(t *testing.T) {
	const suspended = `{"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
		"metadata": {"namespace": "n", "name": "shop"}, "spec": {"suspend": true}}`
	for name, c := range map[string]struct {
		allowed, noWait bool
		awaits, notes   int
		fails           bool
	}{
		"by default": {awaits: 1, fails: true},
		"allowed":    {allowed: true, awaits: 1, notes: 1},
		"a rollback": {noWait: true},
	} {
		pausing := &Pausing{NoWait: c.noWait, Report: report.New("restore", "b")}
		if c.allowed {
			pausing.Report.Allow(report.GitOpsNotPaused)
		}
		x := planOffline(t, pausing, statefulSetWith(fluxMark), operated, suspended).pauses[0]
		err := pausing.giveUpOn(x)
		if said := pausing.Report.Findings; len(x.awaitedBy) != c.awaits || (err != nil) != c.fails || len(said.Of(report.Note)) != c.notes {
			t.Errorf("%s: %v wait for it, and the timeout gives %v and %q", name, x.awaitedBy, err, said.Lines())
		}
	}
}
