package main

import (
	"runtime"
	"testing"

	"golang.org/x/sys/cpu"
)

func TestVersionNamesOurAssemblyAndHowToTurnItOff(t *testing.T) {
	const none = `(?m)^Our own assembly: none in use$`
	want := none
	if runtime.GOARCH == "amd64" && cpu.X86.HasAVX2 {
		want = `(?m)^Our own assembly: SM3 \(AVX.*base64\n.*gmsm.*\n.*GODEBUG=cpu.avx2=off`
	}
	matches(t, launch(t, "version").expectExit(t, 0, "").stdout.String(), want)
	t.Setenv("GODEBUG", "cpu.avx2=off")
	matches(t, launch(t, "version").expectExit(t, 0, "").stdout.String(), none)
}
