package repo

import (
	"fmt"
	"io/fs"
	"strings"
	"time"
)

// NodeType is the kind of a directory entry.
type NodeType string

// The kinds of entry that the format knows.
const (
	NodeFile      NodeType = "file"
	NodeDir       NodeType = "dir"
	NodeSymlink   NodeType = "symlink"
	NodeDevice    NodeType = "dev"
	NodeCharDev   NodeType = "chardev"
	NodeFIFO      NodeType = "fifo"
	NodeSocket    NodeType = "socket"
	NodeIrregular NodeType = "irregular"
)

// Node is one entry of a directory. Name and LinkTarget hold the file system's
// own bytes, which need not be UTF-8.
type Node struct {
	Name string
	Type NodeType
	// Mode has Go's layout, type bits included.
	Mode fs.FileMode

	ModTime    time.Time
	AccessTime time.Time
	ChangeTime time.Time

	UID   uint32
	GID   uint32
	User  string
	Group string

	// Files with more than one link and the same Inode and DeviceID are hard
	// links of each other, across a whole snapshot.
	Inode    uint64
	DeviceID uint64
	Links    uint64

	Size       uint64
	LinkTarget string
	Xattrs     []Xattr
	// Device is the device number of a NodeDevice or NodeCharDev.
	Device uint64

	// Content lists the data blobs of a NodeFile, in order.
	Content []ID
	// Subtree is the tree blob of a NodeDir.
	Subtree ID
}

// Xattr is one extended attribute.
type Xattr struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

// validate refuses what could lead a restore outside its target, or astray.
func (n *Node) validate() error {
	if n.Name == "" || n.Name == "." || n.Name == ".." || strings.ContainsAny(n.Name, "/\x00") {
		return fmt.Errorf("unsafe name %q", n.Name)
	}
	switch n.Type {
	case NodeFile, NodeDir, NodeSymlink, NodeDevice, NodeCharDev, NodeFIFO, NodeSocket, NodeIrregular:
	default:
		return fmt.Errorf("%q has the unknown type %q", n.Name, n.Type)
	}
	if (n.Type == NodeDir) == n.Subtree.IsZero() {
		return fmt.Errorf("%q is of type %s, but a directory and nothing else has a subtree", n.Name, n.Type)
	}
	if n.Type != NodeFile && len(n.Content) > 0 {
		return fmt.Errorf("%q is of type %s, but has content", n.Name, n.Type)
	}
	return nil
}
