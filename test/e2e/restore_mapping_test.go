package e2e

import (
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

const (
	sharedBinding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view},
  subjects: [{kind: ServiceAccount, name: app, namespace: NS}, {kind: ServiceAccount, name: other, namespace: elsewhere}]}`
	appAccount = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}`
	ownPolicy  = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: own},
  spec: {podSelector: {}, ingress: [{from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}}]}]}}`
)

func hostVolume(policy string) string {
	return `{apiVersion: v1, kind: PersistentVolume, metadata: {name: NS}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi},
  hostPath: {path: /srv/NS}, claimRef: {namespace: NS, name: data}, persistentVolumeReclaimPolicy: ` + policy + `}}`
}

func TestRenamedNamespaceIsNamedEverywhere(t *testing.T) {
	p := objectTrip(t)
	p.shared("namespace/NS-new clusterrolebinding/NS validatingwebhookconfiguration/NS")
	p.source(appAccount, sharedBinding, ownPolicy, webService, deadWebhook)
	p.kubectl(p.from, "label namespace/NS team=shop")
	p.backUp()

	p.restore("--namespace-mappings=NS-typo:x").wantCode(2).wantText(p.expand(`did you mean "NS"`))
	p.restore("--namespace-mappings=NS:NS-new").wantCode(0)
	p.want("namespace/NS-new", "metadata.labels.team", "shop")
	p.want("clusterrolebinding/NS", "subjects.#.namespace", `["NS-new","elsewhere"]`)
	p.want("validatingwebhookconfiguration/NS", "webhooks.0.clientConfig.service.namespace", "NS-new")
	p.want("-n NS-new networkpolicy/own", "spec.ingress.0.from.0.namespaceSelector.matchLabels.*", "NS-new")
	p.wantNoWrites("--namespace-mappings=NS:NS-new")
}

func TestCloneInOneClusterNeverHarmsTheOriginal(t *testing.T) {
	c := labtest.APIServer(t)
	p := newTrip(t, c, c)
	p.shared("namespace/NS-copy clusterrolebinding/NS validatingwebhookconfiguration/NS pv/NS")
	p.source(appAccount, sharedBinding, webService, deadWebhook, hostVolume("Retain"), claimOfClass("data", "", "volumeName: NS"))
	p.kubectl(c, "wait --for=jsonpath={.status.phase}=Bound --timeout=3m pvc/data")
	p.backUp("--snapshot-volumes=false")
	p.source(configMap("newer", ""))
	clone := []string{"--namespace-mappings=NS:NS-copy", "--existing-resource-policy=replace", "--prune"}

	p.restore(clone...).wantCode(0).wantFinding(report.VolumeLeftOut, report.Note).
		wantStep("PersistentVolume "+p.ns, report.Skip, "points at its disk").
		wantStep("ValidatingWebhookConfiguration "+p.ns, report.Skip, "shared with the original")
	p.want("clusterrolebinding/NS", "subjects.#.namespace", `["NS","elsewhere","NS-copy"]`)
	p.want("validatingwebhookconfiguration/NS", "webhooks.0.clientConfig.service.namespace", "NS")
	p.want("pv/NS", "spec.claimRef.namespace", "NS")
	p.want("-n NS-copy pvc/data", "metadata.name", "data", "spec.volumeName", "")

	p.kubectl(c, "-n NS-copy create configmap stray")
	p.restore(clone...).wantCode(0).wantStep("ConfigMap stray", report.Delete, "")
	p.want("configmap/newer", "metadata.name", "newer")

	// A claim that was deleted gets its retained volume back.
	p.kubectl(c, "delete pvc/data")
	p.kubectl(c, "wait --for=jsonpath={.status.phase}=Released --timeout=3m pv/NS")
	p.restore().wantCode(0).wantStep("PersistentVolume "+p.ns, report.Update, "handed back")
	p.kubectl(c, "wait --for=jsonpath={.status.phase}=Bound --timeout=3m pvc/data")
}

func TestVolumeWithoutDataIsReservedAndRetained(t *testing.T) {
	p := objectTrip(t)
	p.shared("namespace/NS-new pv/NS")
	p.source(hostVolume("Delete"), claimOfClass("data", "", ""))
	p.kubectl(p.from, "wait --for=jsonpath={.spec.volumeName}=NS --timeout=3m pvc/data")
	p.backUp("--snapshot-volumes=false")

	p.restore("--namespace-mappings=NS:NS-new").wantCode(0).wantFinding(report.OldDiskShared, report.Warning)
	p.kubectl(p.to, "-n NS-new wait --for=jsonpath={.status.phase}=Bound --timeout=3m pvc/data")
	p.want("pv/NS", "spec.persistentVolumeReclaimPolicy", "Retain", "spec.claimRef.namespace", "NS-new")
	p.wantNoWrites("--namespace-mappings=NS:NS-new", "--existing-resource-policy=update")
}

func TestClassesImagesAndPatchesAreMapped(t *testing.T) {
	p := objectTrip(t)
	p.shared("storageclass/NS-old storageclass/NS-new")
	class := func(name string) string {
		return `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: ` + name + `}, provisioner: example.com/none}`
	}
	p.source(class("NS-old"), claimOfClass("data", "NS-old", ""), webDeployment, configMap("a", "k: v"), configMap("b", "k: v"),
		strings.Replace(dbStatefulSet, "accessModes:", "storageClassName: NS-old, accessModes:", 1))
	p.backUp()
	p.target(class("NS-new"))
	ours := p.file(`
- target: {kind: ConfigMap, name: a}
  patch: [{op: replace, path: /data/k, value: patched}]
- patch: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: app, workingDir: /srv}]}}}}"
`)
	veleros := p.file(`
version: v1
resourceModifierRules:
- conditions: {groupResource: deployments.apps, resourceNameRegex: "^w", namespaces: [NS], matches: [{path: /spec/replicas, value: "1"}]}
  patches: [{operation: replace, path: /spec/replicas, value: "0"}, {operation: add, path: /metadata/labels, value: '{"by": "velero"}'},
    {operation: add, path: /metadata/labels/restored, value: "true"}]
- conditions: {groupResource: secrets}
  patches: [{operation: remove, path: /type}]
- conditions: {groupResource: "*.apps", resourceNameRegex: db}
  strategicPatches: [{patchData: "{spec: {template: {spec: {containers: [{name: db, workingDir: /data}]}}}}"}]
`)
	flags := []string{"--storage-class-mappings=NS-old:NS-new", "--image-mappings=old.example=new.example:5000", "--patch", ours, "--patch", veleros}

	p.restore("--patch", p.file("{target: {knid: Secret}, patch: {}}")).wantCode(2).wantText(".yaml:1", "kind")
	p.restore("--patch", p.file("{target: {kind: Secret}, patch: {type: none}}")).wantCode(2).wantText("matches no object")
	p.restore("--patch", p.file("{target: {kind: Deployment}, patch: {spec: {replcas: 0}}}")).wantCode(2).wantText("spec.replcas")
	p.restore(flags...).wantCode(0).wantFinding(report.ModifierUnused, report.Warning).wantStep("StorageClass "+p.ns+"-old", report.Skip, "mapped")
	p.want("pvc/data", "spec.storageClassName", "NS-new")
	p.want("statefulset/db", "spec.volumeClaimTemplates.0.spec.storageClassName", "NS-new",
		"spec.template.spec.containers.0.workingDir", "/data", "spec.template.spec.containers.0.image", "db")
	p.want("deployment/web", "spec.template.spec.containers.0.image", "new.example:5000/shop/web:1", "spec.replicas", "0", "metadata.labels.by", "velero",
		"metadata.labels.restored", "true", "spec.template.spec.containers.0.workingDir", "/srv")
	p.want("configmap/a", "data.k", "patched")
	p.want("configmap/b", "data.k", "v")
	p.wantNoWrites(append(flags, "--existing-resource-policy=replace")...)
}

func TestCloneLeavesTheOriginalItsRightsAndTrafficInOtherNamespaces(t *testing.T) {
	c := labtest.APIServer(t)
	p, infra := newTrip(t, c, c), c.Namespace(t)
	p.shared("namespace/NS-copy")
	p.source(appAccount)
	c.Apply(t, infra, p.expand(strings.Replace(sharedBinding, "ClusterRoleBinding", "RoleBinding", 1)+"\n---\n"+ownPolicy))
	p.backUp("--include-namespaces", infra)

	c.Kubectl(t, "create", "-n", infra, "rolebinding", "newer", "--clusterrole=view", "--serviceaccount="+p.ns+":app")

	p.restore("--namespace-mappings=NS:NS-copy", "--existing-resource-policy=update", "--prune").wantCode(0).
		wantStep("RoleBinding newer", report.Hold, "shared with the original").
		wantStep("NetworkPolicy own", report.Skip, "shared with the original")
	p.want("-n "+infra+" rolebinding/NS", "subjects.#.namespace", `["NS","elsewhere","NS-copy"]`)
}

func TestAClassMappingSeesTheClaimsThatAStatefulSetMade(t *testing.T) {
	c := labtest.APIServer(t)
	p := newTrip(t, c, c)
	p.source(strings.NewReplacer("accessModes:", "storageClassName: NS-old, accessModes:", "replicas: 0", "replicas: 1").Replace(dbStatefulSet))
	p.kubectl(c, "wait --for=create --timeout=3m pvc/data-db-0")
	p.backUp()
	p.restore("--storage-class-mappings=NS-old:NS-new", "--dry-run").wantCode(3).
		wantStep("PersistentVolumeClaim data-db-0", report.Skip, "spec.storageClassName")
}
