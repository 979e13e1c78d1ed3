package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/managed/providertest"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/miniotest"
	"davit.dev/davit/test/lab/need"
)

func TestInstallGrantsLittleAndLeavesHelmAlone(t *testing.T) {
	t.Parallel()
	c := labtest.Private(t)
	d := newDavit(t).withEnv("KUBECONFIG=" + c.Kubeconfig)
	deploy := filepath.Join(need.Checkout(t), "deploy")
	helm := func(args ...string) {
		t.Helper()
		if out, err := exec.Command(need.Program(t, "helm"), append(args, "-n", "davit-system", "--kubeconfig", c.Kubeconfig)...).CombinedOutput(); err != nil {
			t.Fatalf("helm %v: %v\n%s", args, err, out)
		}
	}
	wantRights := func(want bool) {
		t.Helper()
		labtest.Eventually(t, func() error {
			if _, err := c.TryKubectl(t, "auth", "can-i", "get", "secrets", "-A", "--as=system:serviceaccount:davit-system:davit-operator"); (err == nil) != want {
				return fmt.Errorf("want rights over Secrets to be %v", want)
			}
			return nil
		})
	}

	d.ok("install")
	wantRights(false)
	d.ok("install", "--claims")
	d.ok("install")
	wantRights(true)
	d.ok("install", "--claims=false")
	wantRights(false)

	// An operator without the rights says so on a claim, and an upgrade sees that claims are in use.
	site := &claimSite{t: t, c: c, self: c.As(t, "davit-system", "davit-operator"), api: clientOf(t, c)}
	site.startOperator()
	s3 := miniotest.Start(t, "127.0.0.1:0")
	u := site.claimant(t, providertest.S3{Server: s3})
	u.claim("c", ofClass(u.class("class", retainPolicy)))
	if claim := u.wantClaim("c", v1alpha1.Unbound, "ClaimsNotEnabled"); !strings.Contains(claim.Status.Conditions[0].Message, "--claims") {
		t.Errorf("the claim does not say what to do: %+v", claim.Status)
	}
	// With no flag, it keeps a tenant from its loopback.
	m := newTeam(t, c, s3, s3.URL())
	m.apply("Backup", "b", teamFilter)
	m.wantEnd("Backup", "b", failed, "Refused", "--allowed-endpoints")
	site.operator.kill()
	d.ok("install")
	wantRights(true)
	d.ok("uninstall")
	wantRights(false)

	chart := filepath.Join(deploy, "chart")
	helm("install", "own", chart, "--set", "maxRuns=16")
	wantRights(true)
	d.run("install").wantCode(2).wantText("helm upgrade own")
	d.run("uninstall", "--crds").wantCode(2).wantText("helm uninstall own")
	d.ok("install", "--crds-only")
	helm("upgrade", "own", chart, "--set", "maxRuns=20,claims=false")
	wantRights(false)
	c.Kubectl(t, "apply", "--server-side", "-k", filepath.Join(deploy, "claims"))
	wantRights(true)
}
