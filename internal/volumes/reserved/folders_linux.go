package reserved

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Folders returns the storage's own folders at the top of a volume.
func Folders(mountPoint string) (names []string) {
	if _, ok := statFolder(filepath.Join(mountPoint, LostAndFound)); ok {
		names = append(names, LostAndFound)
	}
	for _, name := range snapshotFolders {
		if examine(mountPoint, name).isStorages() {
			names = append(names, name)
		}
	}
	return names
}

// IsRemote reports whether other machines may write to the file system at path.
func IsRemote(path string) bool {
	var fs unix.Statfs_t
	remote := []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC}
	return unix.Statfs(path, &fs) == nil && slices.Contains(remote, uint32(fs.Type))
}

// examine finds no sign in what it cannot read, so that the copy reports it.
func examine(mountPoint, name string) suspect {
	path := filepath.Join(mountPoint, name)
	folder, ok := statFolder(path)
	top, topOK := statFolder(mountPoint + "/.")
	if !ok || !topOK {
		return suspect{}
	}
	elsewhere := func(st unix.Statx_t) bool {
		return st.Dev_major != top.Dev_major || st.Dev_minor != top.Dev_minor ||
			st.Attributes&(unix.STATX_ATTR_MOUNT_ROOT|unix.STATX_ATTR_AUTOMOUNT) != 0
	}
	entries, err := os.ReadDir(path)
	refusal := unix.Access(path, unix.W_OK)
	return suspect{
		mounted: folder.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
		barred:  folder.Mode&0o222 == 0o222 && errors.Is(refusal, unix.EACCES) || errors.Is(refusal, unix.EROFS) && unix.Access(mountPoint, unix.W_OK) == nil,
		remote:  IsRemote(mountPoint),
		onlyViews: err == nil && len(entries) > 0 && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
			view, ok := statFolder(filepath.Join(path, entry.Name()))
			return !ok || view.Ino != top.Ino && !elsewhere(view)
		}),
	}
}

func statFolder(path string) (st unix.Statx_t, ok bool) {
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS, &st)
	return st, err == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR
}
