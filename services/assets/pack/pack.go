// Package pack reads a folder of assets, and holds them to the first three gates. It needs no database. docs/reference/assets.md is the specification.
package pack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
)

// Platform is the package that every session has. The others are "domains/ID" and "apps/ID".
const Platform = "platform"

// MaxStanding is the most bytes in a session's standing instructions and profile together.
const MaxStanding = 25000

// Phases are those of an investigation. An asset of the last is for all.
var Phases = []string{"triage", "rca", "mitigation", Generic}

// Generic is the default phase.
const Generic = "generic"

// A Header is all of an asset but its content.
type Header struct {
	asset.Version
	Description string `json:"description,omitempty"`
	Owner       string `json:"owner,omitempty"`
	Reviewer    string `json:"reviewer,omitempty"`
	Label       string `json:"label,omitempty"` // the version as its author numbers it

	// These narrow its scope within its package.
	Tenant      string `json:"tenant,omitempty"`
	Environment string `json:"environment,omitempty"`
	Service     string `json:"service,omitempty"`
	Phase       string `json:"phase"`
	Contract    bool   `json:"contract,omitempty"`
	DataClass   string `json:"data_class"`

	DependsOn  []string `json:"depends_on,omitempty"`
	Refs       []string `json:"refs,omitempty"`
	Extends    string   `json:"extends,omitempty"`
	Supersedes string   `json:"supersedes,omitempty"`
	EvalSet    string   `json:"eval_set,omitempty"`
	Points     []string `json:"points,omitempty"`
	Tools      []string `json:"tools,omitempty"`
	Steps      []Step   `json:"steps,omitempty"`

	Descriptive   bool               `json:"descriptive,omitempty"` // of knowledge, which is otherwise for decisions
	Source        string             `json:"source,omitempty"`
	Thresholds    []string           `json:"thresholds,omitempty"`
	Rules         map[string]float64 `json:"rules,omitempty"`
	OverlapReason string             `json:"overlap_reason,omitempty"`
	ReviewBy      time.Time          `json:"review_by,omitzero"`
	ValidUntil    time.Time          `json:"valid_until,omitzero"`

	// RanBy is who ran the agent that wrote it, if one did.
	RanBy    string   `json:"ran_by,omitempty"`
	Evidence []string `json:"evidence,omitempty"`
	// Size is that of its text.
	Size int `json:"size"`
}

// A Step is one of a procedure's. A manual one may name the workflow that is to replace it.
type Step struct {
	Manual   bool   `json:"manual,omitempty"`
	Workflow string `json:"workflow,omitempty"`
}

// PackageOf returns the package in an asset's ID.
func PackageOf(id string) string {
	layer, rest, _ := strings.Cut(id, "/")
	if name, _, _ := strings.Cut(rest, "/"); layer != Platform {
		return layer + "/" + name
	}
	return layer
}

// Application returns the one that an asset or a package belongs to, if any.
func Application(id string) string {
	if name, is := strings.CutPrefix(PackageOf(id), "apps/"); is {
		return name
	}
	return ""
}

// Links are the IDs that it refers to.
func (h *Header) Links() []string {
	return slices.DeleteFunc(slices.Concat(h.DependsOn, h.Refs, []string{h.Extends, h.Supersedes, h.EvalSet}), func(id string) bool { return id == "" })
}

// An Asset is a version with its content.
type Asset struct {
	Header
	Files asset.Files

	// These are known only of one that was read from a folder.
	file    string
	lines   map[string]int // of its fields
	alias   string
	cases   []Case
	claimed []string // as its application's dependencies
}

// A Case is a request, and the assets that it should load.
type Case struct {
	Request     string   `yaml:"request" json:"request"`
	Loads       []string `yaml:"loads" json:"loads"`
	Expect      string   `yaml:"expect" json:"expect,omitempty"` // for the bank's evaluator
	Phase       string   `yaml:"phase" json:"phase,omitempty"`
	Environment string   `yaml:"environment" json:"environment,omitempty"`
	Service     string   `yaml:"service" json:"service,omitempty"`
}

// A Finding is a fault, or with Warning, something to look at.
type Finding struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Rule    string `json:"rule"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
	Warning bool   `json:"warning"`
}

func (f Finding) String() string {
	weight := "error"
	if f.Warning {
		weight = "warning"
	}
	return fmt.Sprintf("%s:%d: %s: %s: %s. %s.", f.File, f.Line, weight, f.Rule, f.Problem, f.Remedy)
}

// Findings are an error if any is no warning.
type Findings []Finding

// Err returns nil, or the findings themselves.
func (fs Findings) Err() error {
	if !slices.ContainsFunc(fs, func(f Finding) bool { return !f.Warning }) {
		return nil
	}
	return fs
}

func (fs Findings) Error() string {
	var rules []string
	for _, f := range fs {
		if !f.Warning {
			rules = append(rules, f.Rule)
		}
	}
	return "the gates refuse it: " + strings.Join(slices.Compact(slices.Sorted(slices.Values(rules))), ", ")
}

// A place is a line of a file.
type place struct {
	file string
	line int
}

// at returns where the first of some fields stands, or else the start of its file.
func (a *Asset) at(fields ...string) place {
	line := 0
	for _, field := range fields {
		line = cmp.Or(line, a.lines[field])
	}
	return place{cmp.Or(a.file, a.ID), max(line, 1)}
}

func (fs *Findings) fail(at place, rule, remedy, problem string, args ...any) {
	*fs = append(*fs, Finding{File: at.file, Line: at.line, Rule: rule, Problem: fmt.Sprintf(problem, args...), Remedy: remedy})
}

func (fs *Findings) warn(at place, rule, remedy, problem string, args ...any) {
	fs.fail(at, rule, remedy, problem, args...)
	(*fs)[len(*fs)-1].Warning = true
}
