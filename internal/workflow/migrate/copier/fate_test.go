package copier

import (
	"cmp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/volumes/rsync"
	"davit.dev/davit/internal/volumes/usage"
	"davit.dev/davit/internal/workflow/migrate/record"
)

const boundClaim = `volumeName: pv, storageClassName: slow, selector: {matchLabels: {disk: a}}`

func fateOf(t *testing.T, spec string, app App, choice record.ClaimChoice) *fate {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Mi}}, ` + spec + `}, status: {capacity: {storage: 100Mi}}}`))
	if err != nil {
		t.Fatal(err)
	}
	o, err := object.Parse(raw)
	if err != nil {
		t.Fatal(err)
	}
	app.Relations, app.Choices = relation.Builtin(), map[object.Key]record.ClaimChoice{o.Key: choice}
	f, err := decideFate(o, app, "m", "id")
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestWhatBecomesOfAClaim(t *testing.T) {
	type outcome struct {
		target, class, size       string
		selector, copied, refused bool
	}
	elsewhere, inPlace := App{Mappings: rewrite.Renaming(map[string]string{"shop": "new"})}, App{InPlace: true}
	fast, skip := record.ClaimChoice{StorageClass: "fast"}, record.ClaimChoice{SkipData: true, StorageClass: "fast"}
	for name, c := range map[string]struct {
		spec   string
		app    App
		choice record.ClaimChoice
		want   outcome
	}{
		"it moves":           {boundClaim, elsewhere, record.ClaimChoice{}, outcome{"new/data", "slow", "100Mi", true, true, false}},
		"to another class":   {boundClaim, App{}, fast, outcome{"shop/data", "fast", "100Mi", false, true, false}},
		"with another size":  {boundClaim, App{}, record.ClaimChoice{Size: resource.MustParse("1Gi")}, outcome{"shop/data", "slow", "1Gi", true, true, false}},
		"skipped":            {boundClaim, App{}, skip, outcome{"shop/data", "fast", "100Mi", false, false, false}},
		"unbound":            {"storageClassName: slow", App{}, fast, outcome{"shop/data", "fast", "100Mi", false, false, false}},
		"a raw block volume": {boundClaim + ", volumeMode: Block", App{}, fast, outcome{"shop/data", "fast", "100Mi", false, true, true}},
		"a skipped one":      {boundClaim + ", volumeMode: Block", App{}, skip, outcome{"shop/data", "fast", "100Mi", false, false, false}},
		"a change of class":  {boundClaim, inPlace, fast, outcome{"shop/data-for-m", "fast", "100Mi", false, true, false}},
		"no change":          {boundClaim, inPlace, record.ClaimChoice{}, outcome{}},
		"a skipped change":   {boundClaim, inPlace, skip, outcome{}},
	} {
		var got outcome
		if f := fateOf(t, c.spec, c.app, c.choice); f != nil {
			spec := f.desired.Spec
			got = outcome{
				f.target.Namespace + "/" + f.desired.Name, classOf(f.desired), spec.Resources.Requests.Storage().String(),
				spec.Selector != nil, f.empty == "", f.requireFiles() != nil,
			}
			if spec.VolumeName != "" || f.desired.Annotations[record.IDAnnotation] != "id" {
				t.Errorf("%s: the new claim has volume %q and the annotations %v", name, spec.VolumeName, f.desired.Annotations)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWhenATargetMayHoldDataOfItsOwn(t *testing.T) {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
	user := usage.OfPods([]*corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: source}}},
	}})
	for name, c := range map[string]struct {
		madeBy   string
		recorded record.Volume
		users    usage.Consumers
		found    rsync.Usage
		want     doubt
	}{
		"ours and empty":    {madeBy: "id"},
		"as we left it":     {"id", record.Volume{Begun: true, Digest: "a"}, nil, rsync.Usage{Files: 1, Digest: "a"}, ""},
		"after a kill":      {"id", record.Volume{Begun: true}, nil, rsync.Usage{Files: 1, Digest: "b"}, ""},
		"someone else's":    {madeBy: "other", want: notOurs},
		"after a rollback":  {madeBy: "id", recorded: record.Volume{Used: true}, want: appRanOnIt},
		"mounted":           {madeBy: "id", users: user, want: "pod p uses it"},
		"bound to old data": {madeBy: "id", found: rsync.Usage{Files: 1}, want: foreignFiles},
		"written to since":  {"id", record.Volume{Begun: true, Digest: "a"}, nil, rsync.Usage{Files: 1, Digest: "b"}, filesChanged},
	} {
		meta := metav1.ObjectMeta{Name: "data", Annotations: map[string]string{record.IDAnnotation: c.madeBy}}
		got := cmp.Or(doubtOfClaim(&corev1.PersistentVolumeClaim{ObjectMeta: meta}, "id", &c.recorded, c.users),
			doubtOfFiles(&c.recorded, c.found))
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyOverwriteLetsACopyReplaceData(t *testing.T) {
	for _, c := range []struct {
		why                           doubt
		overwrite, rehearsal, refused bool
		notes                         int
	}{
		{why: ""}, {why: "", overwrite: true}, {why: notOurs, refused: true},
		{why: notOurs, overwrite: true, notes: 1}, {why: notOurs, overwrite: true, rehearsal: true, refused: true},
	} {
		findings, err := new(fate).judgeOverwrite(c.why, "new", c.overwrite, c.rehearsal)
		if report.IsRefusal(err) != c.refused || len(findings.With(report.ClaimOverwritten)) != c.notes {
			t.Errorf("%+v: %v, %v", c, findings, err)
		}
	}
}

func TestAPathIsOneStorageOnlyWithinACluster(t *testing.T) {
	pv := func(source corev1.PersistentVolumeSource) *corev1.PersistentVolume {
		return &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: source}}
	}
	export := pv(corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "files", Path: "/a"}})
	path := pv(corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/a"}})
	got := []bool{
		sameStorage(export, export, false), sameStorage(path, path, true), sameStorage(path, path, false), sameStorage(export, path, true),
	}
	if want := []bool{true, true, false, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

const mi = 1 << 20

func TestANearlyFullClaimGetsMoreRoom(t *testing.T) {
	for name, c := range map[string]struct {
		held   rsync.Usage
		chosen string
		want   string
	}{
		"half full":                  {rsync.Usage{Allocated: 50 * mi, Free: 45 * mi, Capacity: 95 * mi}, "0", "100Mi"},
		"nearly full":                {rsync.Usage{Allocated: 80 * mi, Free: 2 * mi, Capacity: 95 * mi}, "0", "120Mi"},
		"on a full, shared disk":     {rsync.Usage{Allocated: 50 * mi, Free: 2 * mi, Capacity: 9000 * mi}, "0", "100Mi"},
		"beyond what it asked for":   {rsync.Usage{Allocated: 500 * mi, Free: 5000 * mi, Capacity: 9000 * mi}, "0", "600Mi"},
		"the user has chosen a size": {rsync.Usage{Allocated: 500 * mi}, "100Mi", "100Mi"},
	} {
		f := fateOf(t, boundClaim, App{}, record.ClaimChoice{Size: resource.MustParse(c.chosen)})
		warned := len(f.enlarge(c.held).With(report.ClaimEnlarged)) > 0
		if got := f.desired.Spec.Resources.Requests.Storage().String(); got != c.want || warned != (c.want != "100Mi") {
			t.Errorf("%s: got %s, with a warning: %t; want %s", name, got, warned, c.want)
		}
	}
}

func TestRoomCountsWhatIsCopiedAlready(t *testing.T) {
	for target, lacks := range map[*rsync.Usage]bool{
		{Free: 100, Capacity: 100}: false, {Free: 99, Capacity: 100}: true, {Allocated: 60, Free: 40, Capacity: 100}: false, {}: false,
	} {
		if got := shortage(rsync.Usage{Allocated: 100}, *target); (got != nil) != lacks {
			t.Errorf("into %+v: got %v", *target, got)
		}
	}
}
