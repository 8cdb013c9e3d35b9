//go:build !amd64 || purego

package lanes

func supported() []kernel { return nil }
