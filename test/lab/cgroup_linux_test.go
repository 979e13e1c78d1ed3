package lab

import (
	"reflect"
	"testing"
)

func TestCgroupParents(t *testing.T) {
	for membership, want := range map[string]cgroups{
		"0::/user.slice/session-1.scope\n": {dirs: []string{"/sys/fs/cgroup"}},
		"3:name=systemd:/a\n2:cpu,cpuacct:/\n1:memory:/a/b:c\n0::/a\n": {
			dirs:        []string{"/sys/fs/cgroup/systemd/a", "/sys/fs/cgroup/cpu,cpuacct", "/sys/fs/cgroup/memory/a/b:c"},
			hierarchies: []string{"name=systemd", "cpu,cpuacct", "memory"},
		},
	} {
		if got := cgroupParents(membership); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, want %v", membership, got, want)
		}
	}
}
