package repository

import (
	"os"
	"slices"
	"strings"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/backend"
)

// throwawayReason says why this machine's disk is unlikely to outlive the run, or "".
func throwawayReason() string {
	switch {
	case !slices.Contains([]string{"", "false", "0"}, strings.ToLower(os.Getenv("CI"))):
		return "CI is set"
	case os.Getenv("KUBERNETES_SERVICE_HOST") != "":
		return "davit runs in a pod"
	}
	return ""
}

// checkLasting refuses to create, unasked, a repository that would go with the machine.
func (f *Flags) checkLasting(store backend.Backend) error {
	_, isDefault := asDefaultRepo(store)
	if reason := throwawayReason(); reason != "" && isDefault && !f.Named() {
		return report.Refusef("%s, so a repository and key on this machine would be thrown away with it; name a lasting one "+
			"with --repo or DAVIT_REPO, or if this is for an undo backup, go without one with --no-undo", reason)
	}
	return nil
}
