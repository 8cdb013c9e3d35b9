// Package model checks resume.pml, a model of recording and resuming a task, with spin.
// It has only tests. docs/reviewers/model.md describes the model.
package model
