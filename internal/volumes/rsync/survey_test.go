package rsync

import "testing"

func TestAnNFS4ACLIsCountedAsLostAndIsNoDifference(t *testing.T) {
	c, err := DefaultOptions().compile()
	if err != nil {
		t.Fatal(err)
	}
	v := &survey{stamps: map[stamp]struct{}{}}
	v.add(&entry{Path: "shared", Attributes: attributes{NFS4ACL: true}}, &entry{Path: "shared"}, c, nil)
	if v.nfs4ACLs != 1 || v.files[0].problem != none {
		t.Errorf("counted %d, and the copy %s", v.nfs4ACLs, v.files[0].problem)
	}
}
