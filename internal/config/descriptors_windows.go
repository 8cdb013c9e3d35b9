package config

// Descriptors returns how many files and sockets the process may have open.
func Descriptors() int { return 1 << 24 }
