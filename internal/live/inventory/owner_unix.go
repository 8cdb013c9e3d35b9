//go:build unix

package inventory

import (
	"io/fs"
	"os/user"
	"strconv"
	"syscall"
)

func ownerName(file fs.FileInfo) string {
	id := strconv.FormatUint(uint64(file.Sys().(*syscall.Stat_t).Uid), 10)
	if account, err := user.LookupId(id); err == nil {
		return account.Username
	}
	return id
}
