package take

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/dispatch"
	"davit.dev/davit/internal/volumes/snapshot"
	"davit.dev/davit/internal/volumes/usage"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

// podOf is a running pod that mounts each claim under its own name, read-only if that is "read-only".
func podOf(t *testing.T, name, annotations string, claims ...string) *corev1.Pod {
	pod := parse[corev1.Pod](t, `{metadata: {name: `+name+`, namespace: shop, annotations: {`+annotations+`}}, status: {phase: Running},
  spec: {nodeName: n1, securityContext: {runAsUser: 70}, containers: [{name: app}]}}`)
	for _, claim := range claims {
		pod.Spec.Volumes = append(pod.Spec.Volumes, *parse[corev1.Volume](t, "{name: "+claim+", persistentVolumeClaim: {claimName: "+claim+"}}"))
		c := &pod.Spec.Containers[0]
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: claim, MountPath: "/" + claim, ReadOnly: claim == "read-only"})
	}
	return pod
}

func siteOf(pods []*corev1.Pod, claims ...*corev1.PersistentVolumeClaim) *dispatch.Site {
	return dispatch.NewMovers(nil, dispatch.Settings{}).NewSite("shop").With(pods, claims...)
}

// decideData plans the pod "app" and its claim "data".
func decideData(t *testing.T, pod *corev1.Pod, mode, phase string, route snapshot.Route, options Options) Plan {
	t.Helper()
	claim := parse[corev1.PersistentVolumeClaim](t, "{metadata: {name: data}, spec: {accessModes: ["+mode+"]}, status: {phase: "+phase+"}}")
	selected := []object.Key{object.ClaimKey("shop", "data"), usage.OfPod(pod).Key}
	plan, err := decide(siteOf([]*corev1.Pod{pod}, claim), map[string]snapshot.Route{"data": route}, selected, options)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func outcomeOf(v Volume) string {
	if v.Err != nil {
		return "error"
	}
	return strings.TrimSpace(string(v.Method) + " " + string(v.LeftOut))
}

func TestEachModeChoosesItsMethod(t *testing.T) {
	t.Parallel()
	const in, out = usage.OptInAnnotation + ": ' data'", usage.OptOutAnnotation + ": 'other, data'"
	required, off := new(true), new(false)
	for _, test := range []struct {
		options                 Options
		annotations             string
		withClass, withoutClass string
	}{
		{Options{}, "", "snapshot", "live"},
		{Options{}, in, "live", "live"},
		{Options{}, out, "snapshot", "none opted-out"},
		{Options{Undo: true}, out, "snapshot", "live"},
		{Options{DefaultToLive: true}, "", "live", "live"},
		{Options{DefaultToLive: true}, out, "snapshot", "none opted-out"},
		{Options{Snapshots: required}, "", "snapshot", "error"},
		{Options{Snapshots: required}, in, "snapshot", "live"},
		{Options{Snapshots: required}, out, "snapshot", "none opted-out"},
		{Options{Snapshots: off}, "", "none objects-only", "none objects-only"},
		{Options{Snapshots: off}, in, "live", "live"},
		{Options{Snapshots: off, DefaultToLive: true}, "", "live", "live"},
		{Options{Snapshots: off, DefaultToLive: true}, out, "none opted-out", "none opted-out"},
	} {
		for class, want := range map[string]string{"fast": test.withClass, "": test.withoutClass} {
			claim := parse[corev1.PersistentVolumeClaim](t, "{metadata: {name: data}, spec: {volumeName: v}, status: {phase: Bound}}")
			site, key := siteOf([]*corev1.Pod{podOf(t, "app", test.annotations, "data")}, claim), object.ClaimKey("shop", "data")
			routes := readRoutes(site, []object.Key{key}, test.options, func(*corev1.PersistentVolumeClaim) snapshot.Route {
				return snapshot.Route{Class: class, Lacking: "there is none"}
			})
			if v := decideClaim(site, key, routes["data"], test.options); outcomeOf(v) != want || v.Err == nil && v.Reason == "" {
				t.Errorf("%+v, class %q: got %s (%s), want %s", test, class, outcomeOf(v), v.Reason, want)
			}
		}
	}
}

func TestWhatBecomesOfAClaim(t *testing.T) {
	t.Parallel()
	class, denied := snapshot.Route{Class: "fast"}, snapshot.Route{Lacking: "no right", Remedy: "grant it"}
	for name, test := range map[string]struct {
		mode, phase string
		route       snapshot.Route
		undo        bool
		want        string
	}{
		"in use":                     {"ReadWriteOnce", "Bound", snapshot.Route{}, false, "live as 70 on n1, 1 hooked, []"},
		"for an undo":                {"ReadWriteOnce", "Bound", snapshot.Route{}, true, "live as 70 on n1, 0 hooked, []"},
		"a snapshot is denied":       {"ReadWriteOnce", "Bound", denied, false, "live as 70 on n1, 1 hooked, [snapshot-not-taken]"},
		"one pod's, with a snapshot": {"ReadWriteOncePod", "Bound", class, false, "snapshot as 70 on , 1 hooked, []"},
		"one pod's, without":         {"ReadWriteOncePod", "Bound", denied, false, "error as 70 on , 1 hooked, []"},
		"never bound":                {"ReadWriteOnce", "Pending", class, false, "none unbound as 0 on , 1 hooked, [volume-left-out]"},
		"lost":                       {"ReadWriteOnce", "Lost", class, false, "error as 0 on , 1 hooked, []"},
	} {
		pod := podOf(t, "app", "pre.hook.backup.velero.io/command: sync", "data")
		plan := decideData(t, pod, test.mode, test.phase, test.route, Options{Undo: test.undo})
		v := plan.Volumes[0]
		got := fmt.Sprintf("%s as %d on %s, %d hooked, %v", outcomeOf(v), v.Identity.User, v.placement.Node, len(plan.Hooks), plan.Findings.Codes())
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestWhatAnOptInComesTo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		in, out      string
		copied, gaps int
	}{
		{"scratch, scratch", "", 1, 0},
		{"scratch", "scratch", 0, 0},
		{"claim,settings,secret,token", "", 0, 0},
		{"scrach", "", 0, 1},
		{"share,node", "", 0, 2},
	} {
		pod := podOf(t, "app", fmt.Sprintf("%s: %q, %s: %q", usage.OptInAnnotation, c.in, usage.OptOutAnnotation, c.out))
		pod.Spec.Volumes = *parse[[]corev1.Volume](t, `[{name: scratch, emptyDir: {}}, {name: claim, persistentVolumeClaim: {}}, {name: settings, configMap: {}},
  {name: secret, secret: {}}, {name: token, projected: {}}, {name: share, nfs: {}}, {name: node, hostPath: {}}]`)
		plan := decideData(t, pod, "", "Bound", snapshot.Route{}, Options{})
		copied := slices.DeleteFunc(plan.Volumes, func(v Volume) bool { return !v.Key.Is(object.EmptyDir) || !v.IsTaken() })
		if len(copied) != c.copied || len(plan.Findings.With(report.OptInUnmet)) != c.gaps {
			t.Errorf("%+v: copies %d, and says %v", c, len(copied), plan.Findings.Lines())
		}
	}
}
