package operator

import (
	"os/exec"
	"testing"

	"davit.dev/davit/test/lab/need"
)

func TestExampleAlertsFireWhenTheyShould(t *testing.T) {
	out, err := exec.Command(need.Program(t, "promtool"), "test", "rules", "../../examples/prometheus/alerts_test.yaml").CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
