package inventory

import "io/fs"

func ownerName(fs.FileInfo) string { return "unknown" }
