// Package reserved tells what a volume shows that is its storage's own, and not
// the application's data. That is neither copied, compared nor deleted.
package reserved

// LostAndFound belongs to the file system, and only root may read it.
const LostAndFound = "lost+found"

// snapshotFolders are the names under which storage shows a volume's earlier states.
var snapshotFolders = []string{".snapshot", ".snapshots", ".zfs", "#snapshot", "~snapshot"}

// A suspect is a folder with such a name. An application may have made it, so the name alone proves nothing.
type suspect struct {
	// mounted means that something is mounted on it, which no application of the volume can do.
	mounted bool
	// barred means that the storage refuses writes to it which its mode, and the rest of the volume, allow.
	barred bool
	// remote means that the volume is a share of a file server.
	remote bool
	// onlyViews means that it has entries, and that all are the volume over again:
	// folders with the inode number of its top, or on a file system of their own.
	onlyViews bool
}

func (s suspect) isStorages() bool { return s.mounted || s.barred || s.remote && s.onlyViews }
