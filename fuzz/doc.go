// Package fuzz holds only tests: those that search for failures rather than
// name them. docs/reviewers/faults.md describes the fault runs.
package fuzz
