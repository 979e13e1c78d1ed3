package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"davit.dev/davit/test/lab/labtest"
)

func TestCompletionKnowsBackupsContextsAndNamespaces(t *testing.T) {
	t.Parallel()
	c, d := labtest.APIServer(t), newDavit(t).withQuickKey()
	ns := c.Namespace(t)
	d.ok("backup", "create", "monday", "--context", c.Context, "-n", ns)
	for want, typed := range map[string][]string{
		"monday":  {"restore", "create", "--from-backup"},
		c.Context: {"backup", "create", "--context"},
		ns:        {"backup", "create", "--context", c.Context, "-n"},
	} {
		offer := d.ok(slices.Concat([]string{cobra.ShellCompNoDescRequestCmd}, typed, []string{""})...).Stdout
		if !slices.Contains(strings.Fields(offer), want) {
			t.Errorf("after %v the shell is offered %q, which lacks %s", typed, offer, want)
		}
	}
}

func TestItRunsAsAKubectlPlugin(t *testing.T) {
	t.Parallel()
	plugins := t.TempDir()
	if err := os.Symlink(labtest.Binary(t), filepath.Join(plugins, "kubectl-davit")); err != nil {
		t.Fatal(err)
	}
	// A plugin's name must come before any of kubectl's flags.
	kubectl := exec.CommandContext(t.Context(), labtest.APIServer(t).Command(t).Path, "davit", "backup", "create", "--help")
	kubectl.Env = []string{"PATH=" + plugins, "HOME=" + t.TempDir()}
	if out, err := kubectl.CombinedOutput(); err != nil || !strings.Contains(string(out), "kubectl davit backup create") {
		t.Errorf("%v: %s", err, out)
	}
}
