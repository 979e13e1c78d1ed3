package e2e

import (
	"strings"
	"testing"

	"davit.dev/davit/test/lab/csi"
	"davit.dev/davit/test/lab/labtest"
)

func TestAFileServersSnapshotFolderIsLeftToIt(t *testing.T) {
	t.Parallel()
	_, c := labtest.Clusters(t)
	class := c.NewClass(t, labtest.ClassSpec{Driver: csi.Plain, Behaviour: csi.Behaviour{SnapshotFolder: true}})
	m := newMove(t, c, c, smallClaim+", storageClassName: "+class.Name, asUser)
	m.atSource("test -d /data/.snapshot && echo old > /data/file")

	t.Log("a backup leaves it out, and a restore in place leaves it there")
	backUpData(m.davit, c, m.source, "b").wantQuiet()
	m.atSource("echo new > /data/file")
	m.davit.ok("restore", "create", "--from-backup", "b", "--context", c.Context, "--existing-resource-policy=update", "--wait")
	if got := m.atSource("test -d /data/.snapshot && cat /data/file"); strings.TrimSpace(got) != "old" {
		t.Errorf("the restored file holds %q", got)
	}

	t.Log("a new volume that shows it is empty")
	m.ok("cutover", m.choices()...)
	if got := m.atTarget("test -d /data/.snapshot && cat /data/file"); strings.TrimSpace(got) != "old" {
		t.Errorf("the moved file holds %q", got)
	}
}
