package dispatch

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/volumes/usage"
)

// checkTopFolders fails unless it is known that the kubelet would leave a reader's volumes alone
// if they were writable sources. With OnRootMismatch, it goes by the top folder of each.
func (m *Movers) checkTopFolders(ctx context.Context, reader *corev1.Pod, fsGroup int64) error {
	site, err := m.Survey(ctx, reader.Namespace)
	if err != nil {
		return err
	}
	for _, v := range reader.Spec.Volumes {
		if source := v.PersistentVolumeClaim; source != nil && source.ReadOnly {
			if err := judgeTopFolder(source.ClaimName, site.statTopFolder(ctx, source.ClaimName), fsGroup); err != nil {
				return err
			}
		}
	}
	return nil
}

// statTopFolder asks the app's containers for a group and an octal mode, and returns "" if none can tell.
func (s *Site) statTopFolder(ctx context.Context, claim string) string {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for _, u := range s.Consumers.Users(claim) {
		for _, command := range statCommands(u) {
			var out strings.Builder
			if command.Namespace, command.Stdout = s.namespace.Name, &out; u.Active() && s.movers.client.Exec(ctx, command) == nil {
				return out.String()
			}
		}
	}
	return ""
}

// statCommands has one for each place where a container sees the whole volume.
func statCommands(u usage.Mount) (commands []cluster.Command) {
	for _, c := range u.Spec.Containers {
		for _, mount := range c.VolumeMounts {
			if mount.Name == u.Volume && mount.SubPath+mount.SubPathExpr == "" {
				args := []string{"stat", "-L", "-c", "%g %a", "/" + strings.TrimPrefix(mount.MountPath, "/")}
				commands = append(commands, cluster.Command{Pod: u.Name, Container: c.Name, Args: args})
			}
		}
	}
	return commands
}

func judgeTopFolder(claim, stat string, fsGroup int64) error {
	// The kubelet wants the setgid bit, and all rights for the owner and the group.
	const wanted = 0o2770
	var group, mode int64
	if _, err := fmt.Sscanf(stat, "%d %o", &group, &mode); err != nil {
		return fmt.Errorf("the kubelet might give the files of claim %s to group %d, and no container of the app can run stat on its top folder to rule that out",
			claim, fsGroup)
	}
	if group != fsGroup || mode&wanted != wanted {
		return fmt.Errorf("the kubelet would give the files of claim %s to group %d, since its top folder has group %d and mode %o", claim, fsGroup, group, mode)
	}
	return nil
}
