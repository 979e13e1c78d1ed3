package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
)

func TestQuotas(t *testing.T) {
	app := list(
		"Deployment web | spec: {replicas: 3, template: {spec: {containers: [{resources: {limits: {cpu: 1}}}], "+
			"initContainers: [{resources: {requests: {memory: 1Gi}}}]}}}",
		"Pod its-own "+ownedBy("Deployment web"),
		"PersistentVolumeClaim data | spec: {storageClassName: fast, resources: {requests: {storage: 2Gi}}}")
	for quota, exceeds := range map[string]bool{
		"spec: {hard: {pods: 3, requests.cpu: 3, requests.storage: 2Gi, services: 0}}": false,
		"spec: {hard: {pods: 3}}, status: {used: {pods: 1}}":                           true,
		"spec: {hard: {requests.cpu: 2}}":                                              true,
		"spec: {hard: {limits.cpu: 2}}":                                                true,
		"spec: {hard: {requests.memory: 2Gi}}":                                         true,
		"spec: {hard: {count/deployments.apps: 0}}":                                    true,
		"spec: {hard: {fast.storageclass.storage.k8s.io/requests.storage: 1Gi}}":       true,
		"spec: {hard: {slow.storageclass.storage.k8s.io/requests.storage: 1Gi}}":       false,
		"spec: {hard: {pods: 0}, scopes: [BestEffort]}":                                false,
	} {
		typed := &corev1.ResourceQuota{}
		must(typed, obj("ResourceQuota q | "+quota).Decode(typed))
		shortfalls := func(w world) report.Findings {
			p := w.plan(t)
			return exceeded(typed, usageByNamespace(p.Steps, p.byKey, relation.Builtin())["shop"], p.byKey).With(report.QuotaExceeded)
		}
		if got := shortfalls(world{desired: app}); (len(got) > 0) != exceeds {
			t.Errorf("%s: %v", quota, got)
		}
		for what, w := range map[string]world{
			"exists":            {live: app, desired: app},
			"has its own quota": {desired: append(list("ResourceQuota q"), app...)},
		} {
			if got := shortfalls(w); len(got) > 0 {
				t.Errorf("%s, for an app that %s: %v", quota, what, got)
			}
		}
	}
}
