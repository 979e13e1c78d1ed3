package e2e

import (
	"testing"

	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/test/lab/labtest"
)

func TestCommandsDuringAGCAreRefused(t *testing.T) {
	t.Parallel()
	c, r := labtest.APIServer(t), repotest.New(t)
	_, unlock, err := r.Lock(t.Context(), repo.Exclusive)
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	d := newDavit(t).withEnv("DAVIT_REPO="+r.Location(), "DAVIT_PASSWORD="+repotest.Password)
	for _, args := range [][]string{
		{"backup", "create", "first", "-n", "default"}, {"backup", "describe", "first"}, {"restore", "create", "--from-backup", "first"},
	} {
		d.run(append(args, "--context", c.Context)...).wantCode(2).wantText("is locked", "--retry-lock")
	}
}
