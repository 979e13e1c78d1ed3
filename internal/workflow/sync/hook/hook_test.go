package hook

import (
	"fmt"
	"testing"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/workflow/sync/declared/declaredtest"
)

func helmHook(kind, name, points, more string) string {
	apiVersion := map[bool]string{true: "batch/v1", false: "v1"}[kind == "Job"]
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {helm.sh/hook: %q, %s}}}", apiVersion, kind, name, points, more)
}

func TestHooksRunByWeightAndJobsAfterWhatTheyMayNeed(t *testing.T) {
	hooks := declaredtest.Set(t,
		helmHook("Job", "a", "pre-install", ""), helmHook("Secret", "c", "pre-install", ""), helmHook("ConfigMap", "b", "pre-install", ""),
		helmHook("Job", "first", "pre-install", `helm.sh/hook-weight: "-1"`), helmHook("Job", "later", "post-install", ""),
	).Hooks
	if got := declaredtest.Names(At(hooks, Pre...)); got != "first b c a" {
		t.Errorf("got %s", got)
	}
}

func TestDue(t *testing.T) {
	hooks := declaredtest.Set(t, helmHook("Job", "a", "pre-install,pre-upgrade,post-upgrade,post-delete", "")).Hooks
	for _, c := range []struct {
		owed             Points
		upgrade, changes bool
		want             string
	}{
		{nil, false, false, "[pre-install]"},
		{nil, true, true, "[post-upgrade pre-upgrade]"},
		{nil, true, false, "[]"},
		{Points{appspec.PostUpgrade}, true, false, "[post-upgrade]"},
		{Points{appspec.PostUpgrade}, true, true, "[post-upgrade pre-upgrade]"},
		{Points{appspec.PostDelete, appspec.PostInstall}, true, false, "[]"},
	} {
		if got := fmt.Sprint(Due(hooks, c.owed, c.upgrade, c.changes)); got != c.want {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}

func TestAHookHasChangedOnlyIfItsLastRunIsOnRecord(t *testing.T) {
	hooks := declaredtest.Set(t,
		helmHook("Job", "edited", "pre-upgrade", ""), helmHook("Secret", "same", "pre-upgrade", ""),
		helmHook("Job", "new", "pre-upgrade", ""), helmHook("Job", "once", "pre-install", ""),
	).Hooks
	edited, configs := Compare(hooks, map[object.Key]inventory.Entry{
		hooks[0].Key: {Role: inventory.Hook, Manifest: "other"},
		hooks[1].Key: {Role: inventory.Hook, Manifest: hooks[1].Digest()},
		hooks[3].Key: {Role: inventory.Hook, Manifest: "other"},
	})
	if declaredtest.Names(edited) != "edited" || declaredtest.Names(configs) != "same" {
		t.Errorf("got %v and %v", edited.Keys(), configs.Keys())
	}
	random := declaredtest.Set(t, helmHook("Job", "edited", "pre-upgrade", "random: x")).Hooks
	if len(Stable(edited, hooks)) != 1 || len(Stable(edited, random)) != 0 {
		t.Error("only a hook that renders the same twice is stable")
	}
}

func TestDeletePolicies(t *testing.T) {
	type fate struct{ remade, goesAfterSuccess, goesAfterFailure bool }
	for _, c := range []struct {
		kind, policy string
		want         fate
	}{
		{"ConfigMap", "", fate{true, false, false}},
		{"Secret", "", fate{false, false, false}},
		{"ConfigMap", "hook-succeeded", fate{false, true, false}},
		{"Job", "hook-failed", fate{true, false, true}},
	} {
		m := declaredtest.Set(t, helmHook(c.kind, "a", "pre-install", "helm.sh/hook-delete-policy: '"+c.policy+"'")).Hooks[0]
		if got := (fate{IsRemade(m), IsSpent(m, false), IsSpent(m, true)}); got != c.want {
			t.Errorf("%+v gives %+v", c, got)
		}
	}
}

func TestOnDeletion(t *testing.T) {
	for want, holders := range map[Verdict][]string{Run: nil, Skip: {"restore", "migration/shop"}, Refuse: {"restore"}} {
		if got := OnDeletion(holders); got != want {
			t.Errorf("%v gives %d, want %d", holders, got, want)
		}
	}
}
