package cli

import "testing"

func TestDoctorRefusesMistakesBeforeItLooksForACluster(t *testing.T) {
	u := newRepoUser(t)
	for command, want := range map[string]string{
		"doctor --jobs restor":                        `did you mean "restore"`,
		"doctor --claim-size 0":                       "--claim-size",
		"doctor --claim-size large":                   "--claim-size",
		"doctor -n a,b":                               "not the name of a namespace",
		"doctor --repo ftp://host/folder":             "cannot be stored",
		"doctor rbac prune":                           "not a job",
		"doctor rbac backup -n shop-*":                "not the name of a namespace",
		"doctor rbac backup --service-account backup": "NAMESPACE:NAME",
		"doctor rbac backup --escalate":               "leave out --escalate",
		"doctor rbac restore --record-namespace ops":  "leave out --record-namespace",
	} {
		u.run(2, want, command)
	}
}
