package tarball

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// pack makes a tar file of names, each followed by its content.
func pack(namesAndContents ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for file := range slices.Chunk(namesAndContents, 2) {
		if w.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1])), Mode: 0o644}) == nil {
			_, _ = w.Write([]byte(file[1]))
		}
	}
	_ = w.Close()
	return out.Bytes()
}

func zip(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func item(apiVersion, kind, namespace, name string) string {
	return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"namespace":%q,"name":%q}}`, apiVersion, kind, namespace, name)
}

var (
	veleroFiles = []string{
		"metadata/version", "1.1.0\n",
		"resources/widgets.example.com/v2/namespaces/shop/w.json", item("example.com/v2", "Widget", "shop", "w"),
		"resources/widgets.example.com/namespaces/shop/w.json", item("example.com/v1", "Widget", "shop", "w"),
		"resources/widgets.example.com/v1-preferredversion/namespaces/shop/w.json", item("example.com/v1", "Widget", "shop", "w"),
		"resources/namespaces/cluster/shop.json", item("v1", "Namespace", "", "shop"),
		"resources/secrets/namespaces/cluster/db.json", item("v1", "Secret", "cluster", "db"),
	}
	rancherFiles = []string{
		"./filters/filters.json", `{"controllerReferences":[{"apiVersion":"apps/v1","resource":"deployments","name":"rancher"}]}`,
		"./widgets.example.com#v1beta1/shop/w.json", item("example.com/v1beta1", "Widget", "shop", "w"),
		"./widgets.example.com#v1/shop/w.json", item("example.com/v1", "Widget", "shop", "w"),
		"./namespaces.#v1/shop.json", item("v1", "Namespace", "", "shop"),
		"./secrets.#v1/cluster/db.json", item("v1", "Secret", "cluster", "db"),
	}
	small = Limits{Entries: 20, EntryBytes: 4 << 10, TotalBytes: 32 << 10}
)

func read(t *testing.T, archive []byte) (*Contents, map[object.Key]*object.Object, error) {
	objects := map[object.Key]*object.Object{}
	contents, err := Read(t.Context(), bytes.NewReader(archive), small, func(o *object.Object) error {
		objects[o.Key] = o
		return nil
	})
	return contents, objects, err
}

func TestEachObjectIsTakenOnceAtItsBestVersion(t *testing.T) {
	for tool, archive := range map[string][]byte{"Velero": zip(pack(veleroFiles...)), "Rancher": pack(rancherFiles...)} {
		contents, objects, err := read(t, archive)
		if err != nil {
			t.Fatal(err)
		}
		const want = "[:Namespace::shop :Secret:cluster:db example.com:Widget:shop:w]"
		if contents.Tool != tool || fmt.Sprint(contents.Keys) != want || contents.Broken.Count+contents.Ignored.Count > 0 {
			t.Fatalf("%s's archive holds %+v", tool, contents)
		}
		if (len(contents.ControllerReferences) == 1) != (tool == "Rancher") {
			t.Errorf("%s's archive stops %v", tool, contents.ControllerReferences)
		}
		if got := objects[contents.Keys[2]].APIVersion; got != "example.com/v1" {
			t.Errorf("%s's widget is at %s", tool, got)
		}
		if found := object.NewCatalog(contents.Resources).Resolve("widgets"); len(found) != 1 || !found[0].Namespaced {
			t.Errorf("%s's widgets resolve to %v", tool, found)
		}
	}
}

func TestBadEntriesAreNamedAndTheRestIsTaken(t *testing.T) {
	contents, _, err := read(t, pack(append(slices.Clone(veleroFiles),
		"notes.txt", "hello",
		"resources/secrets/namespaces/shop/cut.json", `{"data":{"password":"hunter2`,
		"resources/secrets/namespaces/shop/stray.json", item("v1", "Secret", "kube-system", "stray"),
		"resources/secrets/namespaces/shop/up.json", item("v1", "Secret", "shop", "../up"),
		"resources/secrets/cluster/scope.json", item("v1", "Secret", "", "scope"),
	)...))
	if err != nil {
		t.Fatal(err)
	}
	if len(contents.Keys) != 3 || contents.Ignored.Count != 1 || contents.Broken.Count != 4 || strings.Contains(fmt.Sprint(contents), "hunter2") {
		t.Errorf("the archive holds %+v", contents)
	}
}

func TestArchivesThatAreRefused(t *testing.T) {
	whole := zip(pack(veleroFiles...))
	corrupt := slices.Clone(whole)
	corrupt[len(corrupt)-6] ^= 1
	for name, c := range map[string]struct {
		archive []byte
		want    string
	}{
		"encrypted":     {zip(pack(append(slices.Clone(rancherFiles), "secrets.#v1/shop/db.json", `"azhzOmVuYw=="`)...)), "encrypted Rancher"},
		"newer format":  {pack("metadata/version", "2.0.0"), "upgrade davit"},
		"no tar":        {[]byte(`{"kind":"Backup"}`), "not a whole tar"},
		"empty":         {nil, "no objects"},
		"another tar":   {pack("README", "hello"), "no objects"},
		"cut short":     {whole[:len(whole)/2], "not a whole tar"},
		"cut in a file": {pack(veleroFiles...)[:3*512], "not a whole tar"},
		"cut after one": {pack(veleroFiles...)[:4*512], "not a whole tar"},
		"bad checksum":  {corrupt, "checksum"},
		"climbing path": {pack("resources/../../x.json", "{}"), "not a plain path"},
		"absolute path": {pack("/x.json", "{}"), "not a plain path"},
		"large entry":   {zip(pack("x", strings.Repeat(" ", 5<<10))), "over the limit of 4.0 KiB"},
		"many entries":  {zip(pack(slices.Repeat([]string{"x", ""}, 21)...)), "limit of 20 entries"},
		"large in all":  {zip(pack(slices.Repeat([]string{"x", strings.Repeat(" ", 4<<10)}, 9)...)), "limit of 32 KiB"},
		"long tail":     {zip(append(pack(veleroFiles...), make([]byte, 1<<20)...)), "limit of 32 KiB"},
	} {
		if _, _, err := read(t, c.archive); !report.IsRefusal(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want a refusal with %q", name, err, c.want)
		}
	}
}

// checkRead holds that any input is either refused or gives objects that a backup can hold.
func checkRead(t *testing.T, archive []byte) {
	contents, objects, err := read(t, archive)
	if err != nil {
		if !report.IsRefusal(err) {
			t.Fatalf("failed without refusing: %v", err)
		}
		return
	}
	catalog := object.NewCatalog(contents.Resources)
	for _, key := range contents.Keys {
		var stored object.Key
		text, _ := json.Marshal(key)
		if err := json.Unmarshal(text, &stored); err != nil || stored != key {
			t.Fatalf("key %#v does not survive backup.json: %v", key, err)
		}
		if _, known := catalog.Lookup(key.GroupKind()); !known || objects[key] == nil {
			t.Fatalf("%s has no kind or no object", key)
		}
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(pack(veleroFiles...))
	f.Add(pack(rancherFiles...))
	f.Add(zip(pack(veleroFiles...)))
	f.Fuzz(checkRead)
}

// FuzzEntry gets past the checksums that stop most of FuzzArchive's changes to a path.
func FuzzEntry(f *testing.F) {
	for file := range slices.Chunk(slices.Concat(veleroFiles, rancherFiles), 2) {
		f.Add(file[0], file[1])
	}
	f.Fuzz(func(t *testing.T, name, content string) {
		checkRead(t, pack(name, content, "namespaces.#v1/a.json", item("v1", "Namespace", "", "a")))
	})
}
