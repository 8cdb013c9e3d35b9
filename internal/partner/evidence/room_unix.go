//go:build unix

package evidence

import "golang.org/x/sys/unix"

// diskRoom returns the bytes that this user may still write beside a folder, and those of the whole disk.
func diskRoom(dir string) (free, total uint64, _ error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return disk.Bavail * uint64(disk.Bsize), disk.Blocks * uint64(disk.Bsize), err
}
