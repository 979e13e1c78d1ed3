package e2e

import (
	"net/http"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
)

// refusing returns the flags under which the server turns one kind of write down.
func (p *trip) refusing(refused string) []string {
	return p.watchWrites(func(write string, w http.ResponseWriter, _ *http.Request) bool {
		if write == refused {
			http.Error(w, "not now", http.StatusForbidden)
		}
		return write == refused
	}).flags
}

func TestARerunNamesTheFirstUndoOfWhatWasReplacedOrPruned(t *testing.T) {
	p := objectTrip(t)
	p.source(configMap("settings", "color: red"))
	p.backUp()
	wantFirstUndo := func(refused, flag string) {
		t.Helper()
		first := p.restore(append(p.refusing(refused), flag)...).wantCode(3).Report.UndoBackup
		if second := p.restore(flag).wantCode(0).Report.UndoBackup; first == "" || second != first {
			t.Errorf("with %s, the first attempt named %q and the second %q", flag, first, second)
		}
		p.wantNoWrites(flag).wantQuiet()
	}
	p.target(configMap("settings", "color: blue"))
	wantFirstUndo("POST configmaps", "--existing-resource-policy=replace")
	p.target(configMap("stray", ""), configMap("stubborn", ""))
	wantFirstUndo("DELETE configmaps/stubborn", "--prune")
}

func TestAWorkloadThatAnotherRunKeepsStoppedIsAGap(t *testing.T) {
	p := objectTrip(t)
	p.source(webDeployment)
	p.backUp()
	p.target(strings.Replace(webDeployment, "replicas: 1", "replicas: 0", 1))
	stopBy := func(holder string) {
		p.kubectl(p.to, "annotate --overwrite deployment/web", `davit.dev/stopped={"version":1,"kind":"Deployment","by":"`+holder+
			`","claims":["pruned"],"fields":[{"path":["replicas"],"stopped":0,"was":1}]}`)
	}
	stopBy("migration/shop")
	p.restore().wantCode(3).wantFinding(report.WorkloadLeftStopped, report.Gap)
	p.want("deployment/web", "spec.replicas", "0")

	// A restore was killed just after it had pruned the claim.
	stopBy("restore")
	p.restore().wantQuiet()
	p.want("deployment/web", "spec.replicas", "1")
}
