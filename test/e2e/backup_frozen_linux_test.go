package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"davit.dev/davit/internal/volumes/mover/movertest"
	"davit.dev/davit/test/lab/labtest"
)

// frozenFolder has a repository of layout 1, and what the source cluster held
// when its backup "second" was taken. Never change it: add another beside it.
const frozenFolder = "testdata/frozen-1"

func listingOf(t *testing.T, folder string) (lines []string) {
	t.Helper()
	entries := movertest.Describe(t, folder)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		lines = append(lines, fmt.Sprintf("%q %s\n", name, entries[name]))
	}
	return lines
}

func frozenContent(t *testing.T, c *labtest.Cluster, ns string) string {
	t.Helper()
	return c.Kubectl(t, "get", "-n", ns, "configmap/settings", "secret/db", "role/shop:Admin", "deploy/web", "pvc/data",
		`-o=jsonpath={range .items[*]}{.kind} {.metadata.name} {.data}{.rules}{.spec.selector}{.spec.resources}{"\n"}{end}`)
}

func TestFrozenRepositoryRestoresWhole(t *testing.T) {
	t.Parallel()
	d := newDavit(t).withEnv("DAVIT_PASSWORD=frozen")
	files, filesErr := os.ReadFile(filepath.Join(frozenFolder, "files.txt"))
	objects, objectsErr := os.ReadFile(filepath.Join(frozenFolder, "objects.txt"))
	movertest.Must(t, filesErr, objectsErr, os.CopyFS(d.Repo, os.DirFS(filepath.Join(frozenFolder, "repository"))))

	d.ok("repo", "check", "--read-data").wantText("No damage in 2 backups")
	d.ok("backup", "describe", "second").wantText("Complete", "nightly", "includeNamespaces=frozen")
	d.run("backup", "diff", "first", "second").wantCode(4).wantText("changed ConfigMap frozen/settings", "added   later")

	t.Run("into a cluster", func(t *testing.T) {
		_, c := labtest.Clusters(t)
		ns := labtest.Name(t)
		restoreData(d.in(t).withMovers(), c, "second", "frozen", ns).wantCode(0)
		if diff := cmp.Diff(string(objects), frozenContent(t, c, ns)); diff != "" {
			t.Errorf("the objects differ (-want +got):\n%s", diff)
		}
		if diff := cmp.Diff(slices.Collect(strings.Lines(string(files))), listingOf(t, c.VolumeFolder(t, ns, "data"))); diff != "" {
			t.Errorf("the files differ (-want +got):\n%s", diff)
		}
	})
}
