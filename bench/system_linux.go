package bench

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func usageOf(pid int) (usage, error) {
	// The clock of clock_getcpuclockid(3): all threads, user and system, in nanoseconds.
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &cpu); err != nil {
		return usage{}, fmt.Errorf("reading a process's CPU time: %w", err)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return usage{}, err
	}
	var peak, resident int
	_, memory, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscanf(memory, "%d kB\nVmRSS: %d kB", &peak, &resident)
	return usage{time.Duration(cpu.Nano()), resident << 10, peak << 10}, err
}

// reserveDescriptors raises the limit explicitly, or children would get the original one.
func reserveDescriptors(needed int) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	if limit.Max < uint64(needed) {
		return fmt.Errorf("%d file descriptors are needed, and the hard limit is %d; raise it, or use --streams", needed, limit.Max)
	}
	limit.Cur = limit.Max
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}
