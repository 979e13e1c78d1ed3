package labtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"davit.dev/davit/test/lab/image"
	"davit.dev/davit/test/lab/need"
	"davit.dev/davit/test/lab/programs"
)

var (
	cloudNativePG       = lazily(image.CloudNativePG)
	cloudNativePostgres = lazily(image.CloudNativePostgres)
)

// CloudNativePostgresImage puts an image for CloudNativePG's instances on every node of Clusters, and returns its name.
func CloudNativePostgresImage(t testing.TB) string {
	t.Helper()
	return nodes(t).offer(t, cloudNativePostgres(t))
}

// InstallCloudNativePG runs that operator, from its release manifest, until the test ends.
// Its names are fixed, so only one test at a time can have it.
func InstallCloudNativePG(t testing.TB, clusters ...*Cluster) {
	t.Helper()
	need.Slow(t, "builds CloudNativePG")
	operator := nodes(t).offer(t, cloudNativePG(t))
	module, err := programs.ModuleDir(programs.CloudNativePG)
	need.Available(t, err)
	release, err := os.ReadFile(filepath.Join(module, "releases", "cnpg-"+programs.CloudNativePGVersion+".yaml"))
	need.Available(t, err)
	manifest := strings.NewReplacer(
		"ghcr.io/cloudnative-pg/cloudnative-pg:"+programs.CloudNativePGVersion, operator,
		"imagePullPolicy: Always", "imagePullPolicy: Never",
		// A busy machine must not end the operator.
		"        - --leader-elect\n", "",
		"limits:\n            cpu: 100m\n", "limits:\n",
		"failureThreshold: 6\n", "failureThreshold: 60\n",
		"\n        livenessProbe:\n", "\n        livenessProbe:\n          failureThreshold: 60\n",
	).Replace(string(release))
	for _, c := range clusters {
		t.Cleanup(func() { c.must(t, manifest, "delete", "--ignore-not-found", "--filename=-") })
		c.Apply(t, "", manifest)
	}
	for _, c := range clusters {
		c.WaitReady(t, "cnpg-system", "deployment/cnpg-controller-manager")
	}
}
