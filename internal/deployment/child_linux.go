package deployment

import "syscall"

// A child dies with its parent, and does not hear the terminal's Ctrl-C, so it is stopped in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
