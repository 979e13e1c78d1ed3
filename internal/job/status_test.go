package job

import (
	"strings"
	"testing"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

func TestAStatusHasTheWorstFindingsInTheWordsOfItsSpec(t *testing.T) {
	all := report.Findings{report.ReferenceDangling.Newf("a note"), report.FilterIdle.Newf("a warning")}
	for i := range mostLines - 2 {
		all = append(all, report.SetTargetMissing.Newf("%d %s", i, strings.Repeat("x", 2*longestLine)))
	}
	all = append(all, report.ObjectsForbidden.On(object.NamespaceKey("a"), "closed").Remedyf("add %s", report.Setting("excludeNamespaces=a")))
	result, request := report.New("backup", "b"), &v1alpha1.Backup{}
	result.Record(all...)
	RecordFindings(request, result)
	got := request.Status.Findings
	want := v1alpha1.Finding{Code: "objects-forbidden", Severity: "gap", Key: ":Namespace::a", Message: "closed", Remedy: `add spec.excludeNamespaces: ["a"]`}
	if len(got) != mostLines || got[1] != want || got[mostLines-1].Code != string(report.FilterIdle) || len(got[0].Message) >= 2*longestLine {
		t.Errorf("got %.80v", got)
	}
}
