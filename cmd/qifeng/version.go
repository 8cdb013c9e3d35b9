package main

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
)

type versionCommand struct{}

// Run prints what Go stamped from the repository: a tag, or else the commit's time and hash.
func (versionCommand) Run() error {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return errors.New("this binary was built without its version")
	}
	drivers := "none, as this build has no cgo"
	if slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		drivers = "PKCS#11, SDF"
	}
	fmt.Printf("qifeng %s\nbuilt with: %s for %s/%s\nHSM drivers: %s\n", build.Main.Version, build.GoVersion, runtime.GOOS, runtime.GOARCH, drivers)
	for _, module := range build.Deps {
		if module.Path == "github.com/emmansun/gmsm" {
			fmt.Println("SM2, SM3, SM4:", module.Path, module.Version)
		}
	}
	return nil
}
