// Package version says which build this is.
package version

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// commit is filled in by make, or by git in a source archive. Go itself finds it only in a plain clone.
var commit = "$Format:%H$"

// Name is the build's tag, or else names its commit.
func Name() string { return name(build().Main.Version, commit) }

// name prefers what Go stamped: a tag, or a pseudo-version that ends in the commit.
func name(stamped, commit string) string {
	if strings.HasPrefix(stamped, "v") {
		return stamped
	} else if strings.HasPrefix(commit, "$") {
		commit = "unknown"
	}
	return "(devel), commit " + commit
}

func build() *debug.BuildInfo {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(info, new(debug.BuildInfo))
}

const aboutAssembly = `  serve, adapter and check compare its SM3 and SM4-GCM with gmsm's when they start.
  GODEBUG=cpu.avx2=off turns it off. See docs/reviewers/assembly.md.
`

// Print also gives the platform, the HSM drivers, and whose code does the cryptography.
func Print() {
	drivers := "none, as this build has no cgo"
	if slices.Contains(build().Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		drivers = "PKCS#11, SDF"
	}
	fmt.Printf("qifeng %s\nbuilt with: %s for %s/%s\nHSM drivers: %s\n", Name(), runtime.Version(), runtime.GOOS, runtime.GOARCH, drivers)
	for _, module := range build().Deps {
		if module.Path == "github.com/emmansun/gmsm" {
			fmt.Println("SM2, SM3, SM4:", module.Path, module.Version)
		}
	}
	if jobs := envelope.OwnAssembly(); jobs == nil {
		fmt.Println("Our own assembly: none in use")
	} else {
		fmt.Printf("Our own assembly: %s\n%s", strings.Join(jobs, ", "), aboutAssembly)
	}
}
