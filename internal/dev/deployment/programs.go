package deployment

import (
	"cmp"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
)

// Missing names what this machine, or this build, lacks for more than the embedded set-up.
func Missing() (missing []string) {
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))[0]
	for _, program := range []string{"nginx", "redis-server", compiler} {
		if _, err := child.Find(program); err != nil {
			missing = append(missing, program)
		}
	}
	if build, ok := debug.ReadBuildInfo(); runtime.GOOS != "linux" || ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		missing = append(missing, "a Linux build with cgo")
	}
	return missing
}
