package lab

import (
	"fmt"
	"os/exec"
	"strings"

	"davit.dev/davit/test/lab/firewall"
	"davit.dev/davit/test/lab/standin"
)

// firewall reaches the packet filter in the network namespace of the node's first process.
func (n node) firewall(pid int) standin.Firewall {
	restore := func(rules string) error {
		cmd := exec.Command("nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", pid), "iptables-restore", "--noflush")
		cmd.Stdin = strings.NewReader(rules)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("iptables-restore: %w: %s", err, out)
		}
		return nil
	}
	return standin.Firewall{Node: firewall.Node{Name: n.name, Pods: n.pods}, Restore: restore}
}
