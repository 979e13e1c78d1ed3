package repo

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// EncodeTree sorts tree in place and returns its blob. Equal directories give
// equal bytes, whatever the order of entries and xattrs or the time zone.
//
// It appends by hand because reflection would dominate a backup of small files.
func EncodeTree(tree Tree) ([]byte, error) {
	if err := tree.normalize(); err != nil {
		return nil, fmt.Errorf("invalid tree: %w", err)
	}
	const typicalNodeSize = 360
	b := append(make([]byte, 0, 16+len(tree)*typicalNodeSize), `{"nodes":[`...)
	for i := range tree {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendNode(b, &tree[i])
	}
	return append(b, "]}\n"...), nil
}

func appendNode(b []byte, n *Node) []byte {
	b = appendString(b, `{"name":`, escapeName(n.Name))
	b = appendString(b, `,"type":`, string(n.Type))
	b = appendNonZero(b, `,"mode":`, uint64(n.Mode))
	b = appendTime(b, `,"mtime":`, n.ModTime)
	b = appendTime(b, `,"atime":`, n.AccessTime)
	b = appendTime(b, `,"ctime":`, n.ChangeTime)
	b = strconv.AppendUint(append(b, `,"uid":`...), uint64(n.UID), 10)
	b = strconv.AppendUint(append(b, `,"gid":`...), uint64(n.GID), 10)
	if n.User != "" {
		b = appendString(b, `,"user":`, n.User)
	}
	if n.Group != "" {
		b = appendString(b, `,"group":`, n.Group)
	}
	b = appendNonZero(b, `,"inode":`, n.Inode)
	b = appendNonZero(b, `,"device_id":`, n.DeviceID)
	b = appendNonZero(b, `,"size":`, n.Size)
	b = appendNonZero(b, `,"links":`, n.Links)
	if n.LinkTarget != "" {
		b = appendString(b, `,"linktarget":`, n.LinkTarget)
		if !utf8.ValidString(n.LinkTarget) {
			b = appendBase64(b, `,"linktarget_raw":`, []byte(n.LinkTarget))
		}
	}
	b = appendXattrs(b, n.Xattrs)
	b = appendNonZero(b, `,"device":`, n.Device)
	b = appendContent(b, n)
	if n.Type == NodeDir {
		b = appendID(append(b, `,"subtree":`...), n.Subtree)
	}
	return append(b, '}')
}

func appendXattrs(b []byte, xattrs []Xattr) []byte {
	if len(xattrs) == 0 {
		return b
	}
	b = append(b, `,"extended_attributes":[`...)
	byName := func(a, b Xattr) int { return strings.Compare(a.Name, b.Name) }
	for i, x := range slices.SortedStableFunc(slices.Values(xattrs), byName) {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendString(b, `{"name":`, x.Name)
		b = append(appendBase64(b, `,"value":`, x.Value), '}')
	}
	return append(b, ']')
}

// appendContent gives even an empty file a list: restic takes null there for damage.
func appendContent(b []byte, n *Node) []byte {
	if n.Type != NodeFile {
		return append(b, `,"content":null`...)
	}
	b = append(b, `,"content":[`...)
	for i, id := range n.Content {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendID(b, id)
	}
	return append(b, ']')
}

func appendID(b []byte, id ID) []byte {
	return append(hex.AppendEncode(append(b, '"'), id[:]), '"')
}

func appendBase64(b []byte, field string, value []byte) []byte {
	b = append(append(b, field...), '"')
	return append(base64.StdEncoding.AppendEncode(b, value), '"')
}

func appendNonZero(b []byte, field string, value uint64) []byte {
	if value == 0 {
		return b
	}
	return strconv.AppendUint(append(b, field...), value, 10)
}

func appendString(b []byte, field, value string) []byte {
	b = append(b, field...)
	if isPlain(value) {
		return append(append(append(b, '"'), value...), '"')
	}
	quoted, _ := json.Marshal(value) // a string always marshals
	return append(b, quoted...)
}

// RFC 3339 has four-digit years, and file systems do not.
var (
	earliestTime = time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)
	latestTime   = time.Date(9999, time.December, 31, 23, 59, 59, 999999999, time.UTC)
)

func appendTime(b []byte, field string, t time.Time) []byte {
	switch {
	case t.Before(earliestTime):
		t = earliestTime
	case t.After(latestTime):
		t = latestTime
	}
	b = append(append(b, field...), '"')
	return append(t.UTC().AppendFormat(b, time.RFC3339Nano), '"')
}
