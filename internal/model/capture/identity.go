package capture

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Identity is who a mover runs as. The zero value is root.
type Identity struct {
	User int64 `json:"user"`
	// Group is nil where the workload leaves it to the runtime.
	Group  *int64  `json:"group,omitempty"`
	Groups []int64 `json:"groups,omitempty"`
	// FSGroup is the workload's. A mover that only reads has it as one of its
	// groups instead, so that the kubelet leaves the files alone.
	FSGroup *int64 `json:"fsGroup,omitempty"`
	// SELinux is the workload's label. It holds only in its own cluster.
	SELinux *corev1.SELinuxOptions `json:"-"`
	// SELinuxChange is the workload's policy. The kubelet does not share a volume between pods that differ in it.
	SELinuxChange *corev1.PodSELinuxChangePolicy `json:"-"`
}

// IsRoot reports whether the mover can read everything and set any owner.
func (id Identity) IsRoot() bool { return id.User == 0 }

func (id Identity) String() string {
	if id.IsRoot() {
		return "root"
	}
	text := "user " + strconv.FormatInt(id.User, 10)
	if groups := id.AllGroups(); len(groups) > 0 {
		text += " in groups " + strings.ReplaceAll(strings.Trim(fmt.Sprint(groups), "[]"), " ", ",")
	}
	return text
}

// AllGroups returns every group that the mover is in, sorted.
func (id Identity) AllGroups() []int64 {
	groups := slices.Clone(id.Groups)
	for _, group := range []*int64{id.Group, id.FSGroup} {
		if group != nil {
			groups = append(groups, *group)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
