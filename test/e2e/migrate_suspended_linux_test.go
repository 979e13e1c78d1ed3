package e2e

import (
	"syscall"
	"testing"

	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

func TestACutoverThatWakesAfterARollbackChangesNothing(t *testing.T) {
	need.Slow(t, "waits for a lease or a timeout to run out")
	t.Parallel()
	from, to := labtest.APIServers(t)
	m := newNodelessMove(t, from, to)
	release := m.holdPod()
	cutover := m.davit.start(m.args("cutover", m.choices()...)...).until(m.sourceHas("deploy/ledger", "{.spec.replicas}", "0")).signal(syscall.SIGSTOP)
	release()
	m.run("rollback", "--timeout=1ms").wantCode(3) // No pod gets ready here.
	m.wantReplicas("1", "")

	cutover.signal(syscall.SIGCONT).wait().wantCode(1)
	m.wantReplicas("1", "")
	if err := m.inPhase(record.RolledBack)(); err != nil {
		t.Error(err)
	}
}
