package snapshot

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOnlyAHealthySnapshotIsWaitedForLong(t *testing.T) {
	t.Parallel()
	const bound, cut = "boundVolumeSnapshotContentName: c,", "creationTime: '2026-01-01T00:00:00Z',"
	failed := func(code string) string { return "rpc error: code = " + code + " desc = no" }
	with := func(code string) string { return bound + "error: {message: '" + failed(code) + "'}," }
	// Its statuses take turns, ten seconds each. want is the minute in which it is given up, or 0 for never.
	for name, test := range map[string]struct {
		statuses   []string
		errorAtCut string
		want       int
	}{
		"it uploads":                     {[]string{bound + cut}, "", 0},
		"with an error from before":      {[]string{with("NotFound") + cut}, failed("NotFound"), 0},
		"and is throttled meanwhile":     {[]string{with("Internal") + cut}, "", 0},
		"it is lost meanwhile":           {[]string{with("NotFound") + cut}, "", 31},
		"the driver takes long to cut":   {[]string{with("DeadlineExceeded"), with("Aborted")}, "", 0},
		"and is throttled now and again": {[]string{with("Aborted"), with("ResourceExhausted")}, "", 0},
		"the driver cannot":              {[]string{with("Unimplemented")}, "", 1},
		"it fails on every try":          {[]string{with("Internal"), with("Unavailable")}, "", 4},
		"there is no controller":         {[]string{""}, "", 3},
		"there is no snapshotter":        {[]string{bound}, "", 11},
	} {
		w, got := newWatch("it", test.errorAtCut), 0
		var statuses []status
		for _, text := range test.statuses {
			statuses = append(statuses, *parse[status](t, "{"+text+"}"))
		}
		for i := 0; i < 6*60*3 && got == 0; i++ {
			if _, err := w.check(statuses[i%len(statuses)], time.Unix(int64(10*i), 0)); err != nil {
				got = i/6 + 1
			}
		}
		if got != test.want {
			t.Errorf("%s: it is given up in minute %d", name, got)
		}
	}
}

func TestACopyIsAsLargeAsARoundedVolume(t *testing.T) {
	t.Parallel()
	claim := parse[corev1.PersistentVolumeClaim](t, "{spec: {resources: {requests: {storage: 1500Mi}}}, status: {capacity: {storage: 3Gi}}}")
	for restoreSize, want := range map[string]string{"2Gi": "2Gi", "1Mi": "1500Mi", "0": "3Gi"} {
		if got := sizeOfCopy(claim, resource.MustParse(restoreSize)); got.String() != want {
			t.Errorf("for a snapshot of %s: got %s", restoreSize, &got)
		}
	}
}

func TestAGroupsClassIsChosenByVelerosMarks(t *testing.T) {
	t.Parallel()
	class := func(name, marks, policy string) string {
		return "{metadata: {name: " + name + ", " + marks + "}, driver: csi, deletionPolicy: " + policy + "},"
	}
	plain := class("plain", "", "Delete") + class("special", "", "Delete")
	usual := class("usual", "annotations: {groupsnapshot.storage.kubernetes.io/is-default-class: 'true'}", "Delete")
	veleros := class("veleros", "labels: {velero.io/csi-volumegroupsnapshot-class: 'true'}", "Retain")
	for name, test := range map[string]struct {
		classes, named string
		admin          bool
		err            error
		want           string
	}{
		"the first":           {classes: plain, want: "plain"},
		"the default":         {classes: plain + usual, want: "usual"},
		"Velero's":            {classes: plain + usual + veleros, admin: true, want: "veleros"},
		"one claim's own":     {classes: plain + veleros, admin: true, named: "special", want: "special"},
		"none that retains":   {classes: usual + veleros, want: "usual"},
		"all retain":          {classes: veleros, want: "would retain"},
		"another driver's":    {classes: "{metadata: {name: x}, driver: other}", want: "no VolumeGroupSnapshotClass"},
		"they cannot be seen": {err: apierrors.NewForbidden(schema.GroupResource{}, "", nil), want: "may not list"},
	} {
		classes := groupClasses{all: *parse[[]*snapshotClass](t, "["+test.classes+"]"), releases: test.admin, err: test.err}
		var sources []Source
		for _, named := range []string{"", test.named} {
			claim := parse[corev1.PersistentVolumeClaim](t, "metadata: {annotations: {velero.io/csi-volume-group-snapshot-class: '"+named+"'}}")
			sources = append(sources, Source{claim, Route{Group: classes.route(claim, "csi")}})
		}
		if got := GroupClass(sources) + sources[0].Route.Group.Lacking; !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
