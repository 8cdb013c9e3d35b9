//go:build partner

package main

// A partner's build links no service.
type (
	serviceCommands   struct{}
	serviceBenchmarks struct{}
	registryCommands  struct{}
)

const serviceExamples = ""
