package plan

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"davit.dev/davit/internal/model/object"
)

// shedClaims returns the claims that a StatefulSet deletes when a step scales it down.
func shedClaims(s *Step) (claims []object.Key, err error) {
	if !s.Key.Is(object.StatefulSet) || s.Err != nil || s.Live == nil || s.Desired == nil || !s.Writes() {
		return nil, nil
	}
	before, after := &appsv1.StatefulSet{}, &appsv1.StatefulSet{}
	if err := cmp.Or(s.Live.Decode(before), cmp.Or(s.Proposed, s.Desired.Object).Decode(after)); err != nil {
		return nil, err
	}
	policy := after.Spec.PersistentVolumeClaimRetentionPolicy
	if policy == nil || policy.WhenScaled != appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		return nil, nil
	}
	keptFrom, keptTo := ordinals(after)
	for ordinal, end := ordinals(before); ordinal < end; ordinal++ {
		for _, template := range before.Spec.VolumeClaimTemplates {
			if ordinal < keptFrom || ordinal >= keptTo {
				claims = append(claims, object.ClaimKey(before.Namespace, fmt.Sprintf("%s-%s-%d", template.Name, before.Name, ordinal)))
			}
		}
	}
	return claims, nil
}

func ordinals(set *appsv1.StatefulSet) (from, to int32) {
	if set.Spec.Ordinals != nil {
		from = set.Spec.Ordinals.Start
	}
	return from, from + *cmp.Or(set.Spec.Replicas, new(int32(1)))
}
