package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/test/lab/need"
)

func writeTarball(t *testing.T, name string, files map[string]string) string {
	t.Helper()
	contents := fstest.MapFS{}
	for path, text := range files {
		contents[path] = &fstest.MapFile{Data: []byte(text)}
	}
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	path := filepath.Join(t.TempDir(), name)
	if err := errors.Join(archive.AddFS(contents), archive.Close(), zipped.Close(), os.WriteFile(path, packed.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestImportOfARealVeleroBackup(t *testing.T) {
	t.Parallel()
	tarball := need.Sample(t, "velero", "backups", "shop", "shop.tar.gz")
	d := newBackupUser(t)
	d.run("backup", "import", filepath.Dir(tarball)).wantCode(2).wantText(".tar.gz")
	r := d.ok("backup", "import", tarball, "-o", "json").wantText("no volume data")
	// Velero's own record of that backup counts 34 items.
	if r.Report.Name != "shop" || len(r.Report.Items) != 34 {
		t.Errorf("want 34 objects in shop from %v", r)
	}
	d.ok("backup", "export", "shop", "--include-resources", "widgets", "--to", "-").wantText("kind: Widget", "kind: CustomResourceDefinition")
	repotest.Restic(t, d.Repo, "check", "--read-data")
}

func TestImportOfRancherArchives(t *testing.T) {
	t.Parallel()
	d := newDavit(t)
	files := map[string]string{
		"filters/filters.json":          `{"resourceSelectors":[{"apiVersion":"v1"}]}`,
		"namespaces.#v1/shop.json":      `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"shop"}}`,
		"configmaps.#v1/shop/conf.json": `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"conf","namespace":"shop"},"data":{"k":"v"}}`,
	}
	plain := writeTarball(t, "nightly 2026-01-31T02-00-00Z (1).TAR.GZ", files)
	files["secrets.#v1/shop/db.json"] = `"azhzOmVuYzphZXNjYmM6djE6a2V5MTo="`
	encrypted := writeTarball(t, "nightly.tar.gz.enc", files)
	files["secrets.#v1/shop/db.json"] = `{"apiVersion":"v1","kind":"Sec`
	broken := writeTarball(t, "broken.tgz", files)

	d.run("backup", "import", encrypted).wantCode(2).wantText("encrypted", "secrets.#v1/shop/db.json")
	d.ok("backup", "import", plain, "--dry-run").wantText("ConfigMap shop/conf")
	if _, err := os.Stat(d.Repo); err == nil {
		t.Error("a refusal or a dry run made the repository")
	}
	d.ok("backup", "import", plain, "-o", "json").wantQuiet()
	d.run("backup", "import", broken, "--name", "rest").wantCode(3).wantText("secrets.#v1/shop/db.json")
	if names := strings.Join(d.backupNames(), " "); names != "nightly-2026-01-31T02-00-00Z-1 rest" {
		t.Errorf("the backups are %s", names)
	}
	d.run("backup", "export", "rest", "-n", "shop", "--to", "-").wantCode(3).wantText("k: v", string(report.ImportUnreadable))
}
