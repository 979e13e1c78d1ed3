package dispatch

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/volumes/pods"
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

// siteWith is a namespace at a Pod Security level, with a bound claim "data" and the given pods.
func siteWith(t *testing.T, level string, settings Settings, pods ...string) *Site {
	t.Helper()
	s := &Site{
		movers: NewMovers(nil, settings), admitsRoot: level != "restricted",
		namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{enforceLabel: level}}},
		claims:    map[string]*corev1.PersistentVolumeClaim{"data": parse[corev1.PersistentVolumeClaim](t, "{spec: {accessModes: [ReadWriteOnce]}, status: {phase: Bound}}")},
	}
	for _, pod := range pods {
		s.Consumers = append(s.Consumers, usage.OfPod(parse[corev1.Pod](t, pod)))
	}
	return s
}

const mountsData = "volumeMounts: [{name: v, mountPath: /v}]"

// podWith is a running pod that has the claim "data" as its volume "v".
func podWith(annotations, spec string) string {
	if !strings.Contains(spec, "containers:") {
		spec = "containers: [{name: app, " + mountsData + "}], " + spec
	}
	return "{metadata: {name: app, namespace: shop, annotations: {" + annotations + "}}, status: {phase: Running}, " +
		"spec: {nodeName: n1, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], " + spec + "}}"
}

func TestIdentityFollowsTheWorkloadTheNamespaceAndTheSettings(t *testing.T) {
	t.Parallel()
	const user1000 = "securityContext: {runAsUser: 1000, runAsGroup: 1001, fsGroup: 2000, supplementalGroups: [7]}"
	for name, test := range map[string]struct {
		level, spec string
		fallback    Fallback
		settings    Settings
		want        string
		warns       bool
	}{
		"the workload's user":                  {level: "baseline", spec: user1000, fallback: RootIfUndeclared, want: "user 1000 in groups 7,1001,2000"},
		"no user under baseline":               {level: "baseline", fallback: RootIfUndeclared, want: "root"},
		"no user under restricted":             {level: "restricted", fallback: RootIfUndeclared, want: "user 65532"},
		"no user, for a migration":             {level: "privileged", fallback: NonRoot, want: "user 65532"},
		"a root workload, for a migration":     {level: "baseline", spec: "securityContext: {runAsUser: 0}", fallback: NonRoot, want: "user 65532"},
		"the container beats the pod":          {level: "baseline", spec: "securityContext: {runAsUser: 1}, containers: [{name: a, securityContext: {runAsUser: 2}, " + mountsData + "}]", want: "user 2"},
		"a container without the volume":       {level: "baseline", fallback: RootIfUndeclared, spec: "containers: [{name: a}, {name: b, securityContext: {runAsUser: 2}, " + mountsData + "}]", want: "user 2"},
		"a root init container":                {level: "baseline", fallback: RootIfUndeclared, spec: "initContainers: [{name: a, " + mountsData + "}], containers: [{name: b, securityContext: {runAsUser: 2}, " + mountsData + "}]", want: "user 2"},
		"a second writer without a user":       {level: "baseline", fallback: RootIfUndeclared, spec: "containers: [{name: a, securityContext: {runAsUser: 2}, " + mountsData + "}, {name: b, " + mountsData + "}]", want: "root"},
		"root beats a chosen user":             {level: "privileged", spec: user1000, settings: Settings{MoverRunAsRoot: true, MoverRunAsUser: new(int64(5))}, want: "root"},
		"root without the label":               {level: "baseline", settings: Settings{MoverRunAsRoot: true, MoverRunAsUser: new(int64(5))}, want: "user 5", warns: true},
		"user 0 within baseline":               {level: "baseline", spec: user1000, fallback: RootIfUndeclared, settings: Settings{MoverRunAsUser: new(int64(0))}, want: "root"},
		"user 0 under restricted":              {level: "restricted", fallback: RootIfUndeclared, settings: Settings{MoverRunAsUser: new(int64(0))}, want: "user 65532", warns: true},
		"user 0 is root, for a migration, too": {level: "baseline", fallback: NonRoot, settings: Settings{MoverRunAsUser: new(int64(0))}, want: "user 65532", warns: true},
		"chosen groups":                        {level: "baseline", spec: user1000, settings: Settings{MoverRunAsGroup: new(int64(3)), MoverSupplementalGroups: []int64{9}}, want: "user 1000 in groups 3,7,9,2000"},
	} {
		id, warnings, err := siteWith(t, test.level, test.settings, podWith("", test.spec)).ChooseIdentity(test.fallback, "data")
		if err != nil || id.String() != test.want || len(warnings) > 0 != test.warns {
			t.Errorf("%s: got %s, %q, %v; want %s", name, id, warnings, err, test.want)
		}
	}
}

func TestChosenIDsMustLieInTheNamespacesRanges(t *testing.T) {
	t.Parallel()
	ranges := map[string]string{uidRangeAnnotation: "1000620000/10000", groupRangeAnnotation: "5-9,1000620000/10000"}
	for want, settings := range map[string]Settings{
		"user 1000620000 <nil>":             {},
		"user 1000629999 in groups 9 <nil>": {MoverRunAsUser: new(int64(1000629999)), MoverRunAsGroup: new(int64(9))},
		"user 1000630000 is outside":        {MoverRunAsUser: new(int64(1000630000))},
		"group 10 is outside":               {MoverRunAsGroup: new(int64(10))},
	} {
		id, _, err := siteWith(t, "restricted", settings).Assume(nil, ranges).ChooseIdentity(NonRoot, "data")
		if got := fmt.Sprint(id, err); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAMoverThatReadsHasNoFSGroupAndKeepsTheWorkloadsLabel(t *testing.T) {
	t.Parallel()
	s := siteWith(t, "baseline", Settings{}, podWith("", `securityContext: {runAsUser: 1, fsGroup: 2, seLinuxOptions: {level: "s0:c1,c2"}}`))
	id, _, _ := s.ChooseIdentity(NonRoot, "data")
	reads := s.Pod(PodRequest{Identity: id, Mounts: []pods.Mount{{Claim: "data", ReadOnly: true}, {Claim: "other"}}}).Spec.SecurityContext
	if reads.FSGroup != nil || fmt.Sprint(reads.SupplementalGroups) != "[2]" || reads.SELinuxOptions.Level != "s0:c1,c2" {
		t.Errorf("a reader has %v", reads)
	}
	if writes := s.Pod(PodRequest{Identity: id, Mounts: []pods.Mount{{Claim: "data"}}}).Spec.SecurityContext; writes.FSGroup == nil {
		t.Errorf("a writer has %v", writes)
	}
}

func TestPlacementFollowsThePodThatHoldsTheClaim(t *testing.T) {
	t.Parallel()
	running := podWith("", "tolerations: [{key: database, operator: Exists}]")
	finished := strings.Replace(running, "Running", "Succeeded", 1)
	if p, err := siteWith(t, "", Settings{}, strings.Replace(finished, "n1", "n0", 1), running).Placement("data"); p.Node != "n1" || err != nil {
		t.Errorf("in use: %+v, %v", p, err)
	}
	if p, err := siteWith(t, "", Settings{}, finished).Placement("data"); p.Node != "" || len(p.tolerations) != 1 || err != nil {
		t.Errorf("not in use: %+v, %v", p, err)
	}
	s := siteWith(t, "", Settings{}, running)
	s.claims["data"].Spec.AccessModes[0] = corev1.ReadWriteOncePod
	if _, err := s.Placement("data"); !errors.Is(err, ErrExclusive) {
		t.Errorf("ReadWriteOncePod: %v", err)
	}
}

func TestMoversOfReplicasThatRunApartAvoidEachOther(t *testing.T) {
	t.Parallel()
	s := siteWith(t, "", Settings{})
	replica := parse[corev1.PodSpec](t, `{containers: [], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {matchLabels: {app: db}}}]}}}`)
	first := s.Pod(PodRequest{Placement: PlaceLike(replica)})
	s.movers.landed(PlaceLike(replica), &pods.Pod{Namespace: "shop", Node: "n1"})
	second := s.Pod(PodRequest{Placement: PlaceLike(replica)}).Spec.Affinity
	for label := range second.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm.LabelSelector.MatchLabels {
		if first.Labels[label] == "" || first.Labels["app"] != "" {
			t.Errorf("the first mover has the labels %v", first.Labels)
		}
	}
	if avoid := second.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].Preference.MatchFields[0]; avoid.Operator != "NotIn" || avoid.Values[0] != "n1" {
		t.Errorf("the second mover prefers %v", avoid)
	}
}
