package snapshot

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestSnapshotsUseOnlyClassesThatLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	const (
		deleting  = "{metadata: {name: deleting}, driver: csi, deletionPolicy: Delete},"
		retaining = "{metadata: {name: retaining, labels: {" + veleroClassMark + ": 'true'}}, driver: csi, deletionPolicy: Retain},"
		own       = "{metadata: {name: own}, provisioner: csi},"
		kept      = "{metadata: {name: own}, provisioner: csi, reclaimPolicy: Retain, parameters: {encrypted: 'true'}},"
		twin      = "{metadata: {name: twin}, provisioner: csi, reclaimPolicy: Delete, parameters: {encrypted: 'true'}},"
		plain     = "{metadata: {name: plain}, provisioner: csi, reclaimPolicy: Delete},"
	)
	for name, test := range map[string]struct {
		snapshots, volumes, volume string
		admin                      bool
		want                       string
	}{
		"ordinary classes":            {snapshots: deleting, volumes: plain + own, want: "deleting own"},
		"an admin keeps its choice":   {snapshots: deleting + retaining, volumes: twin + kept, admin: true, want: "retaining own"},
		"a team takes the next best":  {snapshots: deleting + retaining, volumes: plain + twin + kept, want: "deleting twin"},
		"snapshots would be retained": {snapshots: retaining, volumes: own, want: "deletionPolicy Delete"},
		"volumes would be retained":   {snapshots: deleting, volumes: plain + kept, want: "reclaimPolicy Delete"},
		"another driver's class":      {snapshots: "{metadata: {name: x}, driver: other}", volumes: own},
		"another driver's volume":     {snapshots: deleting, volumes: own, volume: "spec: {csi: {driver: other}}"},
		"its class is gone":           {snapshots: deleting, volumes: plain},
	} {
		classes := storageClasses{
			snapshots: *parse[[]*snapshotClass](t, "["+test.snapshots+"]"), volumes: *parse[[]*storagev1.StorageClass](t, "["+test.volumes+"]"),
			releasesContents: test.admin, releasesVolumes: test.admin,
		}
		var volume *corev1.PersistentVolume
		if test.volume != "" {
			volume = parse[corev1.PersistentVolume](t, test.volume)
		}
		route := classes.route(parse[corev1.PersistentVolumeClaim](t, "spec: {storageClassName: own}"), volume)
		if test.want == "" && route != noSnapshotClass || !strings.Contains(route.Class+" "+route.copyClass+route.Remedy, test.want) {
			t.Errorf("%s: got %+v, want %s", name, route, test.want)
		}
	}
}

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestATemporaryClaimIsNotMadeWhereItWouldTakeASpareVolume(t *testing.T) {
	t.Parallel()
	const (
		fits      = "storageClassName: own, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}"
		elsewhere = fits + ", nodeAffinity: {required: {nodeSelectorTerms: []}}"
		own       = "{metadata: {name: own}, provisioner: csi}"
	)
	claim := parse[corev1.PersistentVolumeClaim](t, "spec: {storageClassName: own, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
	for name, test := range map[string]struct{ spare, classes, want string }{
		"it fits":                      {fits, own, ""},
		"a like class has none":        {fits, own + ", {metadata: {name: like}, provisioner: csi}", "like"},
		"it is too small":              {strings.Replace(fits, "1Gi", "1Mi", 1), own, "own"},
		"it has another access mode":   {strings.Replace(fits, "WriteOnce", "OnlyMany", 1), own, "own"},
		"it is a device":               {fits + ", volumeMode: Block", own, "own"},
		"the binder ignores its node":  {elsewhere, own, ""},
		"the scheduler heeds its node": {elsewhere, "{metadata: {name: own}, provisioner: csi, volumeBindingMode: WaitForFirstConsumer}", "own"},
	} {
		classes := storageClasses{
			snapshots: []*snapshotClass{{ObjectMeta: metav1.ObjectMeta{Name: "snap"}, Driver: "csi", DeletionPolicy: "Delete"}},
			volumes:   *parse[[]*storagev1.StorageClass](t, "["+test.classes+"]"),
			spare:     *parse[[]*corev1.PersistentVolume](t, "[{metadata: {name: disk-7}, spec: {"+test.spare+"}}]"),
		}
		if got := classes.route(claim, nil); got.copyClass != test.want || strings.Contains(got.Lacking, "disk-7") != (test.want == "") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
