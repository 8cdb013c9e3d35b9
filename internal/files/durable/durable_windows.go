package durable

import "io/fs"

// SyncDir does nothing, as Windows cannot sync a folder.
func SyncDir(string) error { return nil }

// A file takes its rights from its folder.
func chownLike(string, fs.FileInfo) error { return nil }
