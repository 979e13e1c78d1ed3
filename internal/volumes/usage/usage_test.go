package usage

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/model/object"
)

func consumer(t *testing.T, text string) *Consumer {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	o, err := object.Parse(raw)
	if err != nil {
		t.Fatal(err)
	}
	return Of(o)
}

// spec mounts each claim under its own name, read-only if that ends in "-ro".
func spec(node string, claims ...string) string {
	var mounts, volumes []string
	for _, claim := range claims {
		mounts = append(mounts, fmt.Sprintf("{name: %s, readOnly: %t}", claim, strings.HasSuffix(claim, "-ro")))
		volumes = append(volumes, fmt.Sprintf("{name: %s, persistentVolumeClaim: {claimName: %[1]s}}", claim))
	}
	return fmt.Sprintf("{nodeName: %q, containers: [{name: app, volumeMounts: [%s]}], volumes: [%s]}",
		node, strings.Join(mounts, ","), strings.Join(volumes, ","))
}

func pod(t *testing.T, name, phase, spec string) *Consumer {
	return consumer(t, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: shop}, spec: %s, status: {phase: %s}}", name, spec, phase))
}

func shop(t *testing.T) Consumers {
	return Consumers{
		pod(t, "done", "Succeeded", spec("n1", "a", "old")),
		pod(t, "web", "Running", spec("n1", "a", "b", "nfs", "seed-ro")),
		pod(t, "worker", "Running", spec("n1", "b", "c")),
		pod(t, "own", "Running", `{nodeName: n1, volumes: [{name: tmp, ephemeral: {}}, {name: cache, emptyDir: {}}, {name: side, emptyDir: {}}],
  initContainers: [{name: fill, volumeMounts: [{name: cache}]}, {name: sidecar, restartPolicy: Always, volumeMounts: [{name: side}]}],
  containers: [{name: app, volumeMounts: [{name: tmp}]}]}`),
		consumer(t, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: shop}, spec: {template: {spec: `+spec("", "nfs")+`},
  volumeClaimTemplates: [{metadata: {name: data}}, {metadata: {name: wal}}]}}`),
	}
}

func names(all Consumers) (names []string) {
	for _, c := range all {
		names = append(names, c.Name)
	}
	return names
}

func TestUsersAndWriters(t *testing.T) {
	all := shop(t)
	for claim, want := range map[string]struct{ users, writers string }{
		"a": {"web", "web"}, "b": {"web worker", "web worker"}, "old": {"done", ""}, "nfs": {"web", "web"}, "seed-ro": {"web", ""},
		"own-tmp": {"own", "own"}, "own:cache": {"own", ""}, "own:side": {"own", "own"},
		"data-db-12": {"db", ""}, "data-db-x": {}, "unused": {}, "": {},
	} {
		var users []string
		for _, m := range all.Users(claim) {
			users = append(users, m.Name)
		}
		if writers := names(all.Writers(claim)); strings.Join(users, " ") != want.users || strings.Join(writers, " ") != want.writers {
			t.Errorf("%q has the users %v and the writers %v, want %+v", claim, users, writers, want)
		}
	}
}

func TestGroups(t *testing.T) {
	claims := []string{"c", "nfs", "a", "b", "data-db-0", "data-db-1", "wal-db-0", "wal-db-1", "unused"}
	var got []string
	for _, g := range shop(t).Groups(claims, func(claim string) bool { return claim == "nfs" }) {
		got = append(got, fmt.Sprint(g.Claims, names(g.Consumers)))
	}
	want := []string{"[c a b] [done web worker]", "[nfs] [web db]", "[data-db-0 wal-db-0] [db]", "[data-db-1 wal-db-1] [db]", "[unused] []"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDataHostPaths(t *testing.T) {
	const writes = `containers: [{name: app, volumeMounts: [{name: v}]}], volumes: [{name: v, hostPath: {path: /srv}}]`
	for name, c := range map[string]struct {
		kind, metadata, spec string
		want                 []HostPath
	}{
		"written":        {"Pod", "namespace: shop", writes, []HostPath{{"v", "/srv", false}}},
		"opted out":      {"Pod", "namespace: shop, annotations: {" + OptOutAnnotation + ": 'x, v'}", writes, []HostPath{{"v", "/srv", true}}},
		"read-only":      {"Pod", "namespace: shop", strings.Replace(writes, "{name: v}", "{name: v, readOnly: true}", 1), nil},
		"the node's":     {"Pod", "namespace: shop", strings.Replace(writes, "/srv", "/var/run/x", 1), nil},
		"a socket":       {"Pod", "namespace: shop", strings.Replace(writes, "/srv", "/srv, type: Socket", 1), nil},
		"a lookalike":    {"Pod", "namespace: shop", strings.Replace(writes, "/srv", "/running", 1), []HostPath{{"v", "/running", false}}},
		"kube-system":    {"Pod", "namespace: kube-system", writes, nil},
		"critical":       {"Pod", "namespace: shop", writes + ", priorityClassName: system-node-critical", nil},
		"a DaemonSet":    {"DaemonSet", "namespace: shop", writes, nil},
		"a Deployment":   {"Deployment", "namespace: shop", writes, []HostPath{{"v", "/srv", false}}},
		"a daemon's pod": {"Pod", "namespace: shop, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, controller: true}]", writes, nil},
	} {
		format := "{apiVersion: apps/v1, kind: %s, metadata: {name: x, %s}, spec: {template: {spec: {%s}}}}"
		if c.kind == "Pod" {
			format = "{apiVersion: v1, kind: %s, metadata: {name: x, %s}, spec: {%s}}"
		}
		if got := consumer(t, fmt.Sprintf(format, c.kind, c.metadata, c.spec)).DataHostPaths(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestADeploymentOwnsItsPods(t *testing.T) {
	c := consumer(t, `{apiVersion: v1, kind: Pod, spec: {containers: [{name: app}]}, metadata: {name: web-abc-x, namespace: shop,
  labels: {pod-template-hash: abc}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-abc, controller: true}]}}`)
	if want := object.NewKey(object.Deployment, true, "web", "shop"); c.Owner != want || OfPod(c.Pod).Owner != want {
		t.Errorf("the owner is %v and %v, want %v", c.Owner, OfPod(c.Pod).Owner, want)
	}
}
