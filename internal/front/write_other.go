//go:build !unix

package front

func writeNow(uintptr, []byte) int { return 0 }
