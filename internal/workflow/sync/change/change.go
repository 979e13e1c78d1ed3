// Package change plans and carries out one step of an app's life: some manifests are applied, and some objects leave.
//
// A Planner reads the cluster and gives a Change. What it decides is in functions of plain data: who owns an
// object (ownership.go), what is pruned or held (removals.go, review.go, stopped.go), and what needs an undo
// backup (loss.go). An Executor takes that backup, records its intent in the Inventory, runs the plan, and records the outcome.
package change

import (
	"fmt"
	"slices"
	"time"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// DefaultTimeout is that of each wait, and the least that tidying up is given.
const DefaultTimeout = 5 * time.Minute

// Timeout returns the bound of each of a request's waits.
func Timeout(spec *v1alpha1.SyncSpec) time.Duration {
	return workflow.Duration(spec.Timeout, DefaultTimeout)
}

// LeftManifests is the reason of a prune.
const LeftManifests = "left the manifests"

// Request is what one change is to bring about.
type Request struct {
	Manifests declared.List
	// Role is what the manifests are to the app, or the leaving entries were.
	Role inventory.Role
	// Leaving are deleted, unless Keep is set.
	Leaving []inventory.Entry
	Keep    bool
	// Reason is why they leave, if not for having left the manifests.
	Reason string
	// WholeApp says that they leave because the app is deleted.
	WholeApp bool
	// Verified has the live objects that are known to match their manifests.
	Verified map[object.Key]*object.Object
	// AfterRollout says that the deletions will wait until the manifests' pods have replaced the old ones.
	AfterRollout bool
}

// Change is a plan, with what the inventory needs to know of it.
type Change struct {
	*plan.Plan
	Manifests map[object.Key]*declared.Manifest
	// Halted are the workloads that another run has stopped, and the objects that wait for them.
	Halted map[object.Key]bool
	// Stops has a finding for each of those workloads, unless the user has allowed it.
	Stops report.Findings
	// PruneHeld says that the deletions were called off, and so were never agreed to.
	PruneHeld bool
	// Findings are those that belong to no step.
	Findings report.Findings

	role      inventory.Role
	sensitive bool
	// kept are the leaving objects that the plan says nothing of.
	kept []report.Item
	// released are the leaving objects that stay, but are no longer the app's.
	released map[object.Key]bool
	// adopted are the existing objects that the app takes over.
	adopted map[object.Key]bool
	// busy are the deleted claims whose pods are stopped for the undo backup.
	busy []object.Key
}

// Writes reports whether the change has anything to do.
func (c *Change) Writes() bool { return slices.ContainsFunc(c.Steps, (*plan.Step).Writes) }

// Applied reports whether every manifest is in place, once the plan has been run.
func (c *Change) Applied() bool {
	return !slices.ContainsFunc(c.Steps, func(s *plan.Step) bool { return s.Desired != nil && s.Err != nil })
}

// Groundwork returns the missing namespaces and definitions, which hooks and variants may need.
func (c *Change) Groundwork() (missing declared.List) {
	for _, s := range c.Steps {
		if declared.IsShared(s.Key) && s.Action == report.Create {
			missing = append(missing, c.Manifests[s.Key])
		}
	}
	return missing
}

// HoldPrune calls off every deletion.
func (c *Change) HoldPrune(why string) {
	c.PruneHeld, c.busy = true, nil
	for _, s := range c.Steps {
		if s.Action == report.Delete && s.Err == nil {
			callOff(s, LeftManifests+", but "+why)
		}
	}
}

func callOff(s *plan.Step, reason string) {
	s.Action, s.Reason, s.Cascade, s.Findings = report.Hold, reason, nil, nil
}

// Allowance reports whether the user has accepted a code for an object.
type Allowance func(report.Code, object.Key) bool

// Failure names the step in which err, which may be nil, came about.
func Failure(step string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", step, err)
}
