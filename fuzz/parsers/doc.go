// Package parsers holds only fuzz targets. Each compares a parser with an
// oracle that shares no code with it. docs/reviewers/fuzzing.md describes them.
package parsers
