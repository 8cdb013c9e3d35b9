package child

import "syscall"

// A child dies with its parent, and does not hear the terminal's Ctrl-C, so it is stopped in order.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
