package backup

import (
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/internal/volumes/dispatch"
	"davit.dev/davit/test/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestUndoTakesJustWhatIsNamedOrNothing(t *testing.T) {
	t.Parallel()
	c, r := labtest.APIServer(t), repotest.New(t)
	ns := c.Namespace(t)
	c.Apply(t, ns, `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: doomed, labels: {davit.dev/exclude-from-backup: "true"}}}
- {apiVersion: v1, kind: Secret, metadata: {name: safe}}`)
	doomed := object.NewKey(object.Secret, true, "doomed", ns)
	options := UndoOptions{Keys: []object.Key{doomed, object.NewKey(object.Secret, true, "absent", ns)}}

	nobody := must(cluster.New(c.As(t, ns, "nobody").Config, cluster.Options{}))
	if _, err := Undo(t.Context(), nobody, r, options); err == nil || !strings.Contains(err.Error(), "secrets") {
		t.Errorf("without the right to read, the backup gave %v", err)
	}
	if backups := must(archive.List(t.Context(), r)); len(backups) > 0 {
		t.Errorf("a failure left %v", backups)
	}

	client := must(cluster.New(c.Config, cluster.Options{}))
	taken := must(archive.Open(t.Context(), r, must(Undo(t.Context(), client, r, options))))
	if !slices.Equal(taken.Keys(), []object.Key{doomed}) || taken.Info.Series != archive.Undo {
		t.Errorf("took %v as %+v", taken.Keys(), taken.Info)
	}
	if empty := must(archive.Open(t.Context(), r, must(Undo(t.Context(), client, r, UndoOptions{})))); len(empty.Keys()) > 0 {
		t.Errorf("with no keys it took %v", empty.Keys())
	}
}

func TestUndoTakesDataThatIsOptedOutOrRottenInTheRepository(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	ns, r := c.Namespace(t), repotest.New(t)
	c.Apply(t, ns, `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: app, annotations: {backup.velero.io/backup-volumes-excludes: data}}
spec:
  terminationGracePeriodSeconds: 0
  containers: [{name: app, image: `+labtest.Busybox+`, command: [sleep, "3600"], volumeMounts: [{name: data, mountPath: /data}]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`)
	c.WaitReady(t, ns, "pod/app")
	c.Exec(t, ns, "app", "printf only-copy > /data/file")

	client := must(cluster.New(c.Config, cluster.Options{}))
	movers := dispatch.NewMovers(client, dispatch.Settings{MoverPods: v1alpha1.MoverPods{MoverImage: labtest.MoverImage(t)}})
	defer movers.Close()
	claim := object.ClaimKey(ns, "data")
	options := UndoOptions{Claims: []object.Key{claim}, Movers: movers}
	must(Undo(t.Context(), client, r, options))
	// The file is unchanged, so the second backup would share the rotten chunk.
	repotest.Corrupt(t, r, repo.DataBlob, repo.Hash([]byte("only-copy")))
	taken := must(archive.Open(t.Context(), r, must(Undo(t.Context(), client, r, options))))
	if files := must(repotest.Restore(t.Context(), r, must(taken.VolumeRoot(t.Context(), claim)).Subtree)); files["file"] != "only-copy" {
		t.Errorf("the backup has %q", files)
	}
}
