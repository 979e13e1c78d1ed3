package reserved

import (
	"encoding/binary"
	"testing"
)

func TestANameAloneDoesNotMakeAFolderTheStorages(t *testing.T) {
	for name, c := range map[string]struct {
		suspect
		want bool
	}{
		"an app's on a disk":            {suspect{}, false},
		"an app's subvolumes on a disk": {suspect{onlyViews: true}, false},
		"an app's on a share":           {suspect{remote: true}, false},
		"a file server's":               {suspect{remote: true, onlyViews: true}, true},
		"one that no mode can open":     {suspect{barred: true}, true},
		"one that a driver has mounted": {suspect{mounted: true}, true},
	} {
		if got := c.isStorages(); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func acl(names ...string) []byte {
	b := binary.BigEndian.AppendUint32(nil, uint32(len(names)))
	for _, name := range names {
		b = binary.BigEndian.AppendUint32(append(b, make([]byte, 12)...), uint32(len(name)))
		b = append(append(b, name...), make([]byte, -len(name)&3)...)
	}
	return b
}

func TestOnlyAnACLThatNamesSomeoneIsData(t *testing.T) {
	plain := acl("OWNER@", "GROUP@", "EVERYONE@")
	for name, c := range map[string]struct {
		attribute string
		value     []byte
		want      bool
	}{
		"the mode over again": {NFS4ACL, plain, true},
		"no entries":          {NFS4ACL, acl(), true},
		"a named user":        {NFS4ACL, acl("OWNER@", "1001", "EVERYONE@"), false},
		"cut short":           {NFS4ACL, plain[:len(plain)-5], false},
		"a huge count":        {NFS4ACL, []byte{255, 255, 255, 255}, false},
		"a label":             {"security.selinux", []byte("container_file_t"), true},
		"the app's own":       {"user.acl", plain, false},
	} {
		if got := Attribute(c.attribute, c.value); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
