package dispatch

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/volumes/pods"
	"davit.dev/davit/test/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func moversIn(t *testing.T, c *labtest.Cluster, settings Settings) *Movers {
	t.Helper()
	client, err := cluster.New(c.Config, cluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	m := NewMovers(client, settings)
	t.Cleanup(m.Close)
	return m
}

func survey(t *testing.T, m *Movers, namespace string) *Site {
	t.Helper()
	s, err := m.Survey(t.Context(), namespace)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTheServerAdmitsMovers(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	limitRange := func(limits string) string {
		return "{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [" + limits + "]}}"
	}
	for name, test := range map[string]struct{ level, policy string }{
		"restricted":         {level: "restricted"},
		"baseline as root":   {level: "baseline"},
		"a quota on limits":  {"baseline", "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {limits.cpu: 300m, limits.memory: 100Mi, requests.cpu: 10m}}}"},
		"small maximums":     {"baseline", limitRange("{type: Container, max: {cpu: 20m, memory: 64Mi}}")},
		"large minimums":     {"baseline", limitRange("{type: Pod, min: {cpu: 2, memory: 2Gi}, max: {cpu: 3}}")},
		"a small default":    {"baseline", limitRange("{type: Container, default: {cpu: 1m, memory: 1Mi}}")},
		"a ratio to respect": {"baseline", limitRange("{type: Container, maxLimitRequestRatio: {cpu: 3, memory: 1500m}}")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns, m := c.Namespace(t, enforceLabel+"="+test.level), moversIn(t, c, Settings{})
			if test.policy != "" {
				c.Apply(t, ns, test.policy)
			}
			s := survey(t, m, ns)
			id, _, _ := s.ChooseIdentity(RootIfUndeclared)
			pod := s.Pod(PodRequest{Purpose: "test", Identity: id, Mounts: []pods.Mount{{Claim: "a", Path: "/a"}, {Claim: "b", Path: "/dev/b", Block: true}}})
			if err := s.Fits(t.Context(), pod); err != nil || id.IsRoot() != (test.level == "baseline") {
				t.Errorf("as %s: %v", id, err)
			}
			if _, err := m.runner.Create(t.Context(), cluster.Pods.Resource, &pod.ObjectMeta, pod); err != nil {
				t.Fatal(err)
			}
			if volumes := c.Kubectl(t, "get", "-n", ns, "pod", pod.Name, "-o=jsonpath={.spec.volumes[*].name}"); volumes != "volume-0 volume-1" {
				t.Errorf("the server added to its volumes: %s", volumes)
			}
		})
	}
}

func TestThePlanSaysWhenChosenSizesDoNotFit(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	ns := c.Namespace(t)
	c.Apply(t, ns, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.memory: 512Mi}}}")
	s := survey(t, moversIn(t, c, Settings{MoverMemoryRequest: "1Gi"}), ns)
	if err := s.Fits(t.Context(), s.Pod(PodRequest{})); !strings.Contains(fmt.Sprint(err), "request of 1Gi does not fit the 512Mi left in the quota") {
		t.Errorf("got %v", err)
	}
}

func TestAStoppedWorkloadStillGivesItsIdentity(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	ns := c.Namespace(t)
	const claimSpec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}"
	c.Apply(t, ns, `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: v-db-3}, `+claimSpec+`}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0, selector: {matchLabels: {a: b}}, volumeClaimTemplates: [{metadata: {name: v}, `+claimSpec+`}],
  template: {metadata: {labels: {a: b}}, spec: {securityContext: {runAsUser: 70}, containers: [{name: db, image: db, `+mountsData+`}]}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {suspend: true, schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never,
  securityContext: {runAsUser: 71}, volumes: [{name: v, persistentVolumeClaim: {claimName: reports}}], containers: [{name: job, image: job, `+mountsData+`}]}}}}}}`)
	s := survey(t, moversIn(t, c, Settings{}), ns)
	for claim, want := range map[string]int64{"v-db-3": 70, "reports": 71, "v-db-backup": 0} {
		if id, _, err := s.ChooseIdentity(RootIfUndeclared, claim); id.User != want || err != nil {
			t.Errorf("%s: got %s, %v", claim, id, err)
		}
	}
}

func TestAMoverHasTheChosenPullSecretsAndThoseOfItsNamespace(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	ns := c.Namespace(t)
	c.Apply(t, ns, `
{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {imagePullSecrets: [{name: app}, {name: chosen}], containers: [{name: app, image: app}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: account}]}`)
	var settings Settings
	settings.MoverImagePullSecrets = []string{"chosen"}
	m := moversIn(t, c, settings)
	s := survey(t, m, ns)
	labtest.Eventually(t, func() error { // Admission reads accounts from a cache.
		pod := s.Pod(PodRequest{Purpose: "test", PullSecrets: []corev1.LocalObjectReference{{Name: "coming"}}})
		if m.keepAccountSecrets(t.Context(), pod); fmt.Sprint(pod.Spec.ImagePullSecrets) != "[{chosen} {coming} {app} {account}]" {
			return fmt.Errorf("got %v", pod.Spec.ImagePullSecrets)
		}
		return nil
	})
	if settings.MoverImagePullSecrets[0] = "tools/registry"; settings.Validate() == nil {
		t.Error("a name with a namespace is accepted")
	}
}
