package deployment

import (
	"cmp"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

// Missing names what this machine, or this build, lacks for more than the embedded set-up.
func Missing() (missing []string) {
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))[0]
	for _, program := range []string{nginx(), "redis-server", compiler} {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, strings.TrimPrefix(program, systemPrograms))
		}
	}
	if build, ok := debug.ReadBuildInfo(); runtime.GOOS != "linux" || ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		missing = append(missing, "a Linux build with cgo")
	}
	return missing
}

// systemPrograms is not on the PATH of Debian's ordinary users.
const systemPrograms = "/usr/sbin/"

func nginx() string {
	inPath, _ := exec.LookPath("nginx")
	return cmp.Or(inPath, systemPrograms+"nginx")
}
