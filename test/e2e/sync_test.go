package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

func TestSyncOfAnUnchangedAppOnlyReadsAndDiffShowsOnlyRealDrift(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	secret := func(data string) string { return document("v1", "Secret", "login", "stringData: {"+data+"}") }
	a.write("app.yaml", syncDeployment("web", "web:1", 1), configMap("settings", "color: red"))
	a.write("secret.YML", secret("password: hunter2, old: x"))
	a.diff().wantCode(4).wantText("create Deployment", "+  color: red")
	a.sync("--dry-run").wantCode(0).wantStep("Deployment web", report.Create, "does not exist")
	if a.uid("namespace/"+a.inventory) != "" {
		t.Error("a dry run made the inventory's namespace")
	}
	a.sync().wantCode(0)

	a.kubectl("label", "deployment/web", "configmap/settings", "team=other")
	readOnly := apiProxy(t, a.cluster, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "selfsubjectaccessreviews") {
			t.Errorf("an unchanged sync sent %s %s", r.Method, r.URL)
		}
		next.ServeHTTP(w, r)
	})
	a.sync(append(readOnly, "--prune")...).wantCode(0).wantStep("Deployment web", report.Unchanged, "")
	a.diff().wantCode(0).wantText("no differences")

	a.kubectl("set", "image", "deployment/web", "app=web:hotfix")
	a.write("secret.YML", secret("password: correct-horse"))
	r := a.diff().wantCode(4).wantText("image: web:hotfix", "image: web:1", "password: '*** (after)'", "-  old: '***'", "differs in 2 of 3")
	changed := 0
	for line := range strings.Lines(r.Stdout) {
		if strings.HasPrefix(line, "+ ") || strings.HasPrefix(line, "- ") {
			changed++
		}
	}
	if changed != 5 || strings.Contains(r.Stdout, "horse") || strings.Contains(r.Stdout, "aHVudGVy") {
		t.Errorf("want five changed lines and no secret value from %v", r)
	}
	undo := a.sync().wantCode(0).wantStep("Deployment web", report.Update, "image").Report.UndoBackup
	if held := a.ok("backup", "describe", undo, "-o", "json").wantText(":login"); strings.Contains(held.Stdout, ":web") {
		t.Error("a plain update was backed up")
	}
	a.wantField("deployment/web", ".metadata.labels.team", "other")
	a.wantField("secret/login", ".data.old", "")
	a.diff().wantCode(0)

	a.ok(a.where("app", "list")...).wantText("shop", "Synced", "2/3")
	a.ok(a.where("app", "status", "shop")...).wantText("Deployment "+a.namespace+"/web", "InProgress")
	a.run(a.where("app", "status", "shpo")...).wantCode(2).wantText(`did you mean "shop"?`)
	a.sync("--wait", "--timeout", "1s").wantCode(3).wantFinding(report.NotReady, report.Gap)
}

func TestSyncGivesEachObjectOneKeyAndRefusesBadInputBeforeAnyChange(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	group := labtest.Name(t) + ".example.com"
	a.cluster.DeleteLater(t, "crd/planets."+group, "crd/moons."+group)
	a.write("a.yaml", document(group+"/v1", "Planet", "mars, namespace: elsewhere", ""), document(group+"/v1", "Moon", "io, namespace: elsewhere", ""))
	a.write("z.yaml", syncDefinition(group, "Planet", "Cluster"), syncDefinition(group, "Moon", "Namespaced"))

	for text, want := range map[string][]string{
		"# again\n" + document(group+"/v1", "Planet", "mars", ""):                                  {"Planet mars is declared twice", "a.yaml:1", "bad.yaml:2"},
		configMap("b, namspace: x", ""):                                                            {"bad.yaml:3", `did you mean \"namespace\"?`},
		document("v1", "ConfigMpa", "b", ""):                                                       {"bad.yaml:1", `did you mean \"ConfigMap\"?`},
		document("davit.dev/v1alpha1", "ManagedResourceClaim", "b", "spec:\n  clasRef: {name: a}"): {"bad.yaml:5", `did you mean \"classRef\"?`},
		document("extensions/v1beta1", "Deployment", "b", ""):                                      {"use apiVersion apps/v1"},
		document("v1", "Secret", "b", "stringData:\n  pin: 1234"):                                  {"bad.yaml:5", "put the value in quotes"},
	} {
		a.write("bad.yaml", text).sync().wantCode(2).wantText(want...)
	}
	a.run("sync", "nowhere").wantCode(2).wantText("no file or folder nowhere")
	a.write("bad.yaml").sync("-n", a.namespace+"-x").wantCode(2).wantText("--create-namespace")
	a.write("nested/app.pipecd.yaml", "{apiVersion: pipecd.dev/v1beta1, kind: KubernetesApp, spec: {}}")
	a.sync("--recursive").wantCode(2).wantText("nested/app.pipecd.yaml:1", "an app of its own")
	a.write("nested/app.pipecd.yaml")
	if a.uid("namespace/"+a.inventory) != "" {
		t.Error("a refused sync made the inventory's namespace")
	}

	a.sync().wantCode(0).wantText(`"`+group+`:Planet::mars"`, `"`+group+":Moon:"+a.namespace+`:io"`)
	a.diff().wantCode(0)

	second := labtest.Name(t)
	a.cluster.DeleteLater(t, "namespace/"+second)
	move := []string{"-n", second, "--create-namespace", "--prune"}
	a.sync(move...).wantCode(2).wantText("another --name", "--yes")
	a.sync(append(move, "--yes")...).wantCode(0).wantStep("Moon io", report.Delete, "").wantStep("Planet mars", report.Unchanged, "")
	a.remove().wantCode(0).wantStep("Namespace "+second, report.Delete, "").wantStep("CustomResourceDefinition moons."+group, report.Delete, "")
	a.ok(a.where("app", "list")...).wantText("has no apps")
}

func TestSyncTakesOverExistingObjectsOnlyWithAdopt(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	// Marks that claim the object for the app, or give it another key, prove nothing.
	const marked = "settings, labels: {davit.dev/app: shop}, annotations: {pipecd.dev/resource-key: 'v1:ConfigMap:other:other'}"
	a.write("app.yaml", configMap(marked, "color: red, size: big"))
	a.kubectl("apply", "-f", a.dir)
	uid := a.uid("configmap/settings")

	a.write("app.yaml", configMap("settings", "color: blue, size: big"), configMap("new", ""))
	a.sync().wantCode(2).wantText("app.yaml:1", "was not created by this app", "--adopt")
	a.wantLive("configmaps", "settings")
	if r := a.sync("--adopt").wantCode(0).wantStep("ConfigMap settings", report.Update, "adopted"); r.Report.UndoBackup == "" {
		t.Error("what the adoption overwrote has no backup")
	}
	a.write("app.yaml", configMap("settings", "color: blue"), configMap("new", "")).sync().wantCode(0)
	a.wantField("configmap/settings", ".data", `{"color":"blue"}`)
	a.wantField("configmap/settings", ".metadata.uid", uid)

	// An object that someone else made again is not the app's, to update or to delete.
	a.kubectl("delete", "configmap", "new")
	a.kubectl("create", "configmap", "new")
	a.sync().wantCode(2).wantText("made anew", "--adopt")
	a.write("app.yaml", configMap("settings", "color: blue")).sync("--prune").wantCode(0).wantStep("ConfigMap new", report.Skip, "another object")
	a.remove("--orphan").wantCode(0)
	a.wantLive("configmaps", "new", "settings")
}

func TestSyncHonoursOrderReplaceAndIgnoredDrift(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	a.define("\n  driftDetection: {ignoreFields: ['apps/v1:Deployment:default:web#spec.replicas']}")
	maps := func(value string) {
		a.write("maps.yaml",
			configMap(`late, annotations: {pipecd.dev/order: "2"}`, ""),
			configMap("free, annotations: {pipecd.dev/ignore-drift-detection: 'true'}", "v: one"),
			configMap("put, annotations: {pipecd.dev/sync-by-replace: enabled}", "v: "+value),
			configMap("frozen, annotations: {pipecd.dev/force-sync-by-replace: enabled}", "v: "+value)+"\nimmutable: true")
	}
	maps("one")
	var order []string
	var mu sync.Mutex
	recorded := apiProxy(t, a.cluster, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/"+a.namespace+"/") {
			mu.Lock()
			order = append(order, r.URL.Path)
			mu.Unlock()
		}
		next.ServeHTTP(w, r)
	})
	a.write("web.yaml", syncDeployment("web", "web:1", 1)).sync(recorded...).wantCode(0)
	mu.Lock()
	if len(order) != 5 || !strings.HasSuffix(order[4], "/late") {
		t.Errorf("applied in the order %q", order)
	}
	mu.Unlock()

	a.kubectl("scale", "deployment/web", "--replicas=3")
	a.kubectl("patch", "configmap/free", "configmap/put", "-p", `{"data":{"v":"one","extra":"x"}}`)
	a.kubectl("patch", "configmap/free", "-p", `{"data":{"v":"edited"}}`)
	a.diff().wantCode(0)

	put, frozen := a.uid("configmap/put"), a.uid("configmap/frozen")
	maps("two")
	a.write("web.yaml", syncDeployment("web", "web:2", 1)).sync().wantCode(0).wantStep("ConfigMap frozen", report.Replace, "")
	a.wantField("deployment/web", ".spec.replicas", "3")
	a.wantField("configmap/free", ".data.v", "edited")
	a.wantField("configmap/put", ".data", `{"v":"two"}`)
	if a.uid("configmap/put") != put || a.uid("configmap/frozen") == frozen {
		t.Error("a replace must keep the UID, and a forced one change it")
	}
	a.write("web.yaml", syncDeployment("web", "web:2", 2)).sync().wantCode(0)
	a.wantField("deployment/web", ".spec.replicas", "2")
	a.diff().wantCode(0)
}

func TestSyncsOfOneAppTakeTurnsAndAKilledOneOrphansNothing(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	a.write("app.yaml", configMap("first", ""), configMap(`stuck, annotations: {pipecd.dev/order: "1"}`, ""))
	reached := make(chan struct{})
	stalled := apiProxy(t, a.cluster, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/stuck") {
			close(reached)
			<-t.Context().Done()
			return
		}
		next.ServeHTTP(w, r)
	})
	running := a.start(a.command("sync", stalled...)...).until(func() error {
		select {
		case <-reached:
			return nil
		default:
			return errors.New("it has not come to the last object")
		}
	})
	a.write("app.yaml", configMap("second", ""))
	a.sync("--timeout", "1s").wantCode(2).wantText("is in use by", fmt.Sprint("process ", running.cmd.Process.Pid))
	running.kill()
	// It is as if the run had also held the Lease of a claim that is gone.
	held := a.cluster.Kubectl(t, "get", "lease/davit-app.shop", "-n", a.inventory, "-o", "json")
	a.cluster.Apply(t, a.namespace, strings.NewReplacer("davit-app.shop", "davit-claim-gone", a.inventory, a.namespace,
		`"resourceVersion"`, `"generateName"`, `"uid"`, `"selfLink"`).Replace(held))

	a.ok(a.where("app", "list")...).wantText("Unfinished")
	a.sync("--prune").wantCode(0).wantStep("ConfigMap first", report.Delete, "")
	a.wantLive("configmaps,leases", "second")
}

func TestSyncWorksForATeamWithRightsInOneNamespace(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	a.kubectl("create", "rolebinding", "team", "--clusterrole=admin", "--serviceaccount="+a.namespace+":team")
	team := []string{"--context", a.cluster.As(t, a.namespace, "team").Context}
	a.davit = a.withStdin(configMap("one", "") + "\n---\n" + configMap("two", ""))
	a.dir = "-"
	a.sync(team...).wantCode(2).wantText("--inventory-namespace")

	team = append(team, "--inventory-namespace", a.namespace)
	a.sync(team...).wantCode(0)
	a.davit = a.withStdin(configMap("one", ""))
	a.sync(append(team, "--prune")...).wantCode(0).wantStep("ConfigMap two", report.Delete, "")
	a.remove(team...).wantCode(0)
	a.wantLive("configmaps,secrets,leases")
}
