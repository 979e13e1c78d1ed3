package dispatch

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

func union(ids []int64, more ...int64) []int64 {
	all := slices.Concat(ids, more)
	slices.Sort(all)
	return slices.Compact(all)
}

// Fallback says what a mover runs as where its workload does not.
type Fallback int

const (
	// NonRoot gives root only to settings that ask for it.
	NonRoot Fallback = iota
	// RootIfUndeclared gives root, within the baseline Pod Security level, where
	// the workload is root or declares no user and the namespace admits that level.
	RootIfUndeclared
)

// nobody is the user of a mover that has no other.
const nobody = 65532

// UserAnnotation on a claim names the user who can read it while no workload says.
const UserAnnotation = object.Prefix + "restore-user"

// ChooseIdentity chooses who a mover of the given claims runs as: the workload that
// uses them, as the settings amend it.
func (s *Site) ChooseIdentity(fallback Fallback, claims ...string) (capture.Identity, report.Findings, error) {
	id, declared := s.workloadIdentity(claims)
	for _, name := range claims {
		if claim := s.claims[name]; claim != nil && id.IsRoot() {
			user, _ := strconv.ParseUint(claim.Annotations[UserAnnotation], 10, 31)
			id.User = int64(user)
		}
	}
	if rootAllowed := fallback == RootIfUndeclared && s.admitsRoot; !declared && rootAllowed {
		id.User = 0
	} else if id.IsRoot() && !rootAllowed {
		id.User = s.defaultUser()
	}
	return s.amend(id, fallback)
}

// workloadIdentity reports whether every container that writes declares a user
// other than root. If not, id has the first user that is known, or else root.
func (s *Site) workloadIdentity(claims []string) (id capture.Identity, declared bool) {
	undeclared := false
	for _, claim := range claims {
		for _, u := range s.Consumers.Users(claim) {
			pod := cmp.Or(u.Spec.SecurityContext, &corev1.PodSecurityContext{})
			id.Groups = union(id.Groups, pod.SupplementalGroups...)
			id.FSGroup, id.SELinuxChange = cmp.Or(id.FSGroup, pod.FSGroup), cmp.Or(id.SELinuxChange, pod.SELinuxChangePolicy)
			for _, c := range u.Containers() {
				own := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
				uid, gid := cmp.Or(own.RunAsUser, pod.RunAsUser), cmp.Or(own.RunAsGroup, pod.RunAsGroup)
				undeclared = undeclared || uid == nil || *uid == 0
				if running := runningAs(u.Pod, c.Name); running != nil {
					uid, gid = &running.UID, &running.GID
				}
				id.SELinux = cmp.Or(id.SELinux, own.SELinuxOptions, pod.SELinuxOptions)
				if uid != nil && id.IsRoot() {
					id.User, id.Group = *uid, gid
				} else if gid != nil && (id.Group == nil || *gid != *id.Group) {
					id.Groups = union(id.Groups, *gid)
				}
			}
		}
	}
	return id, !id.IsRoot() && !undeclared
}

// runningAs returns the user that the runtime reports, which may be the image's.
func runningAs(pod *corev1.Pod, container string) *corev1.LinuxContainerUser {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container && status.User != nil {
			return status.User.Linux
		}
	}
	return nil
}

// AdmitIdentity fits an identity from another namespace or time to this one, and to the settings.
func (s *Site) AdmitIdentity(id capture.Identity) (capture.Identity, report.Findings, error) {
	id.SELinux, id.SELinuxChange = nil, nil
	if id.IsRoot() && !s.admitsRoot {
		id.User = s.defaultUser()
	}
	return s.amend(s.fitRanges(id), RootIfUndeclared)
}

func (s *Site) amend(id capture.Identity, fallback Fallback) (capture.Identity, report.Findings, error) {
	settings, name := s.movers.settings, s.namespace.Name
	id.Groups = union(id.Groups, settings.MoverSupplementalGroups...)
	userZero := settings.MoverRunAsUser != nil && *settings.MoverRunAsUser == 0
	if settings.MoverRunAsRoot || userZero {
		if s.namespace.Labels[enforceLabel] == "privileged" || userZero && fallback == RootIfUndeclared && s.admitsRoot {
			id.User, id.Group = 0, nil
			return id, nil, nil
		}
	}
	if user := settings.MoverRunAsUser; user != nil && !userZero {
		if err := s.checkRange("user", *user, uidRangeAnnotation); err != nil {
			return id, nil, err
		}
		id.User = *user
	}
	if group := settings.MoverRunAsGroup; group != nil {
		if err := s.checkRange("group", *group, groupRangeAnnotation); err != nil {
			return id, nil, err
		}
		id.Group = group
	}
	if (settings.MoverRunAsRoot || userZero) && !id.IsRoot() {
		key := cluster.Namespaces.Key("", name)
		return id, report.Findings{report.MoverNotRoot.On(key, "the movers of namespace %s run as user %d and not as root", name, id.User).
			Remedyf("give the namespace the label %s=privileged", enforceLabel)}, nil
	}
	return id, nil, nil
}
