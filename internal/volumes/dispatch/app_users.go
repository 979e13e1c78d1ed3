package dispatch

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/volumes/usage"
)

// AppUsers is who the containers that mount some claims run as.
type AppUsers struct {
	// Users are those other than root.
	Users []capture.Identity
	// Declared says that the specs name them all, and Unknown that some running container could not be asked.
	Declared, Unknown bool
}

// AppUsers goes by the pods' specs, and where one names no user or root, by the
// container's processes: many images start as root and then become another user.
func (s *Site) AppUsers(ctx context.Context, claims ...string) AppUsers {
	var app AppUsers
	_, app.Declared = s.workloadIdentity(claims)
	add := func(ids ...capture.Identity) {
		for _, id := range ids {
			if !id.IsRoot() && !slices.ContainsFunc(app.Users, func(known capture.Identity) bool { return known.User == id.User }) {
				app.Users = append(app.Users, id)
			}
		}
	}
	asked := map[string]bool{} // by container and image, since replicas are alike
	for _, claim := range claims {
		for _, u := range s.Consumers.Users(claim) {
			for _, c := range u.Containers() {
				if id, declared := declaredUser(u, c.SecurityContext); declared {
					add(id)
				} else if name := c.Name + " " + c.Image; u.Active() && !asked[name] {
					ids := s.processUsers(ctx, u.Name, c.Name)
					if running := runningAs(u.Pod, c.Name); len(ids) == 0 && running != nil && running.UID != 0 {
						ids = []capture.Identity{{User: running.UID, Group: &running.GID, Groups: running.SupplementalGroups}}
					}
					asked[name], app.Unknown = true, app.Unknown || len(ids) == 0
					add(ids...)
				}
			}
		}
	}
	return app
}

func declaredUser(u usage.Mount, own *corev1.SecurityContext) (id capture.Identity, declared bool) {
	pod, own := cmp.Or(u.Spec.SecurityContext, &corev1.PodSecurityContext{}), cmp.Or(own, &corev1.SecurityContext{})
	id = capture.Identity{User: ptr.Deref(cmp.Or(own.RunAsUser, pod.RunAsUser), 0), Group: cmp.Or(own.RunAsGroup, pod.RunAsGroup)}
	return id, !id.IsRoot()
}

// listProcesses needs only a shell. It prints the lines of each status that name its users and groups.
const listProcesses = `for f in /proc/[0-9]*/status; do
  while read -r line; do case $line in Name:*|Uid:*|Gid:*|Groups:*) echo "$line";; esac; done <"$f"
done 2>/dev/null; exit 0`

// processUsers returns nothing for a container that has no shell, or does not run.
func (s *Site) processUsers(ctx context.Context, pod, container string) []capture.Identity {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var statuses bytes.Buffer
	err := s.movers.client.Exec(ctx, cluster.Command{
		Namespace: s.namespace.Name, Pod: pod, Container: container, Args: []string{"sh", "-c", listProcesses}, Stdout: &statuses,
	})
	if err != nil {
		return nil
	}
	return parseStatuses(statuses.String())
}

// parseStatuses reads the format of /proc/PID/status, in which the last of four IDs is the one for files.
func parseStatuses(text string) (ids []capture.Identity) {
	var id capture.Identity
	var sandbox bool
	for line := range strings.Lines(text) {
		field, rest, _ := strings.Cut(line, ":")
		var numbers []int64
		for word := range strings.FieldsSeq(rest) {
			if n, err := strconv.ParseInt(word, 10, 64); err == nil {
				numbers = append(numbers, n)
			}
		}
		switch {
		case field == "Name":
			id, sandbox = capture.Identity{}, strings.TrimSpace(rest) == "pause"
		case field == "Uid" && len(numbers) == 4:
			id.User = numbers[3]
		case field == "Gid" && len(numbers) == 4:
			id.Group = &numbers[3]
		case field == "Groups" && !sandbox:
			id.Groups = numbers
			ids = append(ids, id)
		}
	}
	return ids
}
