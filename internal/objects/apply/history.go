package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
)

var errStatus = errors.New("its status cannot be restored")

// historyPatch is a merge patch of what an object had in its old cluster.
type historyPatch struct {
	Metadata historyMetadata `json:"metadata"`
}

type historyMetadata struct {
	UID      types.UID               `json:"uid"`
	Owners   []metav1.OwnerReference `json:"ownerReferences,omitempty"`
	Managers []object.Manager        `json:"managedFields,omitempty"`
}

func (e *executor) patchHistory(ctx context.Context, s *plan.Step, patch historyPatch, options cluster.WriteOptions) error {
	patch.Metadata.UID = s.UID
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return e.patch(ctx, s, types.MergePatchType, body, options)
}

// operation is one of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// restoreStatus replaces the whole status, since a merge would keep what was added later.
func (e *executor) restoreStatus(ctx context.Context, s *plan.Step) error {
	options, generation := cluster.WriteOptions{Subresource: "status"}, s.Generation
	if !s.Resource.Has("status") {
		options.Subresource, generation = "", generation+1 // This write then counts as a generation too.
	}
	for _, manager := range s.Desired.Managers {
		if manager.Subresource == options.Subresource {
			options.FieldManager = manager.Name
		}
	}
	status, err := s.Desired.Status.At(generation)
	if err != nil {
		return err
	}
	body, err := json.Marshal([]operation{{"test", "/metadata/uid", s.UID}, {"add", "/status", status}})
	if err == nil {
		err = e.patch(ctx, s, types.JSONPatchType, body, options)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errStatus, err)
	}
	return nil
}

// restoreManagers gives each field back to the tool that set it, so that the
// tool's next apply meets no conflict and can remove what it no longer wants.
func (e *executor) restoreManagers(ctx context.Context, s *plan.Step) error {
	managers := slices.DeleteFunc(slices.Clone(s.Desired.Managers), func(m object.Manager) bool {
		return m.Subresource == "status" && s.Desired.Status == nil
	})
	if err := e.patchHistory(ctx, s, historyPatch{Metadata: historyMetadata{Managers: managers}}, cluster.WriteOptions{}); err != nil {
		return fmt.Errorf("its field managers cannot be restored: %w", err)
	}
	return nil
}

// knownOwners returns references to those of a step's owners that exist by now.
func (e *executor) knownOwners(s *plan.Step) []metav1.OwnerReference {
	var references []metav1.OwnerReference
	for _, owner := range s.Owners {
		reference := owner.Reference
		if result, planned := e.outcomes[owner.Step]; !planned {
			reference.UID = owner.Step.UID
		} else {
			select {
			case <-result.done:
				reference.UID = result.uid
			default:
				continue
			}
		}
		if reference.UID != "" {
			references = append(references, reference)
		}
	}
	return references
}

// linkLater waits for a step's owners, and links its object to them.
func (e *executor) linkLater(ctx context.Context, s *plan.Step) {
	for _, owner := range s.Owners {
		if result, planned := e.outcomes[owner.Step]; planned {
			<-result.done
		}
	}
	references := e.knownOwners(s)
	if len(references) < len(s.Owners) {
		s.Record(s.Finding(report.OwnerLost, "lacks the link to an owner that could not be created"))
	}
	if len(references) == 0 {
		return
	}
	live, err := e.plan.Client.Get(ctx, s.Resource, s.Key.Namespace, s.Key.Name)
	if err == nil {
		if linked := withOwners(live, references); !slices.EqualFunc(linked, live.Owners, sameUID) {
			err = e.patchHistory(ctx, s, historyPatch{Metadata: historyMetadata{Owners: linked}}, cluster.WriteOptions{})
		}
	}
	if err != nil {
		s.Err = fmt.Errorf("it cannot be linked to its owner: %w", err)
	}
}

func sameUID(a, b metav1.OwnerReference) bool { return a.UID == b.UID }

// withOwners adds references to those of a live object, which can have only one controller.
func withOwners(live *object.Object, references []metav1.OwnerReference) []metav1.OwnerReference {
	linked := slices.Clone(live.Owners)
	for _, reference := range references {
		i := slices.IndexFunc(linked, func(have metav1.OwnerReference) bool {
			return have.Name == reference.Name && object.OwnerKind(have) == object.OwnerKind(reference)
		})
		switch {
		case i >= 0:
			linked[i] = reference
		case live.Controller() == nil || reference.Controller == nil || !*reference.Controller:
			linked = append(linked, reference)
		}
	}
	return linked
}
