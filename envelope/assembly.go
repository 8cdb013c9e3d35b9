package envelope

import "github.com/qifeng-gateway/qifeng/envelope/internal/lanes"

// OwnAssembly names, for people, what this project's own assembly computes in this process
// in place of a library. docs/reviewers/assembly.md says how to turn it off.
func OwnAssembly() []string { return lanes.InUse() }
