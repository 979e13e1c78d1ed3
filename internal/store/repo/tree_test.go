package repo

import (
	"bytes"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func sampleTree() Tree {
	when := time.Date(2020, time.May, 6, 7, 8, 9, 10, time.FixedZone("east", 3600))
	return Tree{
		{Name: "a\xff\n\"\\<\u2028é", Type: NodeFile, Mode: fs.ModeSetuid | 0o755, ModTime: when, AccessTime: when, ChangeTime: when,
			UID: 1<<32 - 2, GID: 2, User: "u", Group: "g", Inode: 1<<64 - 1, DeviceID: 4, Links: 2, Size: 5,
			Xattrs:  []Xattr{{"security.a", []byte{0, 0xff}}, {"user.b", []byte{}}},
			Content: []ID{Hash([]byte("1")), Hash([]byte("2"))}},
		{Name: "dev", Type: NodeCharDev, Mode: fs.ModeDevice | fs.ModeCharDevice, Device: 259},
		{Name: "dir", Type: NodeDir, Mode: fs.ModeDir, Subtree: Hash(nil)},
		{Name: "empty", Type: NodeFile},
		{Name: "link", Type: NodeSymlink, LinkTarget: "../\xfe"},
	}
}

func TestTreesKeepEveryField(t *testing.T) {
	data, err := EncodeTree(sampleTree())
	check(t, err)
	tree, err := DecodeTree(data)
	check(t, err)
	if diff := cmp.Diff(sampleTree(), tree); diff != "" {
		t.Error(diff)
	}
}

func TestEqualTreesEncodeEqually(t *testing.T) {
	other := sampleTree()
	other[0].ModTime = other[0].ModTime.UTC()
	slices.Reverse(other[0].Xattrs)
	slices.Reverse(other)
	a, _ := EncodeTree(sampleTree())
	if b, err := EncodeTree(other); err != nil || !bytes.Equal(a, b) {
		t.Errorf("%s\n%s\n%v", a, b, err)
	}
}

func TestTimesBeyondTheFormatAreClamped(t *testing.T) {
	data, err := EncodeTree(Tree{{Name: "a", Type: NodeFile, ModTime: time.Unix(1<<40, 0), AccessTime: time.Unix(-1<<40, 0)}})
	check(t, err)
	if tree, err := DecodeTree(data); err != nil || tree[0].ModTime.Year() != 9999 || tree[0].AccessTime.Year() != 0 {
		t.Errorf("%v, %v", tree, err)
	}
}

var unsafeNodes = []string{
	`{"name":"","type":"file"}`,
	`{"name":".","type":"file"}`,
	`{"name":"..","type":"file"}`,
	`{"name":"\\x2e\\x2e","type":"file"}`,
	`{"name":"a/b","type":"file"}`,
	`{"name":"a\\x2fb","type":"file"}`,
	`{"name":"a\\x00","type":"file"}`,
	`{"name":"a\\","type":"file"}`,
	`{"name":"a","type":"symlink"},{"name":"b","type":"file"},{"name":"\\x61","type":"file"}`,
	`{"name":"a","type":"door"}`,
	`{"name":"a","type":"dir"}`,
	`{"name":"a","type":"file","subtree":"` + strings.Repeat("1", 64) + `"}`,
	`{"name":"a","type":"symlink","content":["` + strings.Repeat("1", 64) + `"]}`,
	`{"name":"a","type":"file","content":["short"]}`,
	`{"name":"a","type":"file","uid":4294967296}`,
	`null`,
}

func TestUnsafeTreesAreRefused(t *testing.T) {
	for _, nodes := range unsafeNodes {
		if _, err := DecodeTree([]byte(`{"nodes":[` + nodes + `]}`)); err == nil {
			t.Errorf("accepted %s", nodes)
		}
	}
}
