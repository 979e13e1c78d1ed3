package dispatch

import (
	"fmt"
	"testing"
)

func TestProcessesTellTheirUsers(t *testing.T) {
	const statuses = "Name:\tpause\nUid:\t65535\t65535\t65535\t65535\nGid:\t65535\t65535\t65535\t65535\nGroups:\t65535\n" +
		"Name:\tpostgres\nUid:\t0\t999\t0\t999\nGid:\t0\t70\t0\t70\nGroups:\t101\n" +
		"Name:\tsh\nUid:\t0\t0\t0\t0\nGid:\t0\t0\t0\t0\nGroups:\n"
	if got, want := fmt.Sprint(parseStatuses(statuses)), "[user 999 in groups 70,101 root]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
