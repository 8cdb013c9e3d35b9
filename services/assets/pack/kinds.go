package pack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
)

// nameForm is that of the Agent Skills standard, which lets in the letters of any script.
var nameForm = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{Nd}]+(-[\p{Ll}\p{Lo}\p{Nd}]+)*$`)

func isName(name string) bool {
	return nameForm.MatchString(name) && utf8.RuneCountInString(name) <= 64
}

const nameRemedy = "Use 1 to 64 small letters and digits, with single hyphens between them"

// argumentHint is a field that hosts document as "[one] [two]", which is no YAML.
var argumentHint = regexp.MustCompile(`(?m)^argument-hint: *\[.*\] *$`)

// open reads a Markdown file and its frontmatter.
func (r *reader) open(name string, needsFields bool) (text string, _ fields, ok bool) {
	if text, ok = r.text(name); !ok {
		return "", fields{}, false
	}
	source, _, found := asset.Split(text)
	if len(source) > maxFrontmatter || !found && (needsFields || strings.HasPrefix(text, "---\n")) {
		r.findings.fail(r.at(name, 1), "contract/frontmatter", "Begin the file with its fields, between two lines of ---", "the frontmatter is missing, is not closed, or is over 64 KiB")
		return "", fields{}, false
	}
	node, ok := r.parse(name, argumentHint.ReplaceAllString(source, ""))
	return text, r.fieldsOf(name, node), ok
}

// readSkill puts a plain one, which has no package, in that of its application.
func (r *reader) readSkill(pkg, name, folder string) {
	text, top, ok := r.open(name, true)
	if !ok {
		return
	}
	f, given := r.fieldsOf(name, top.values["metadata"]), top.text("name")
	f.values["description"], f.values["name"] = top.values["description"], top.values["name"]
	if top.require(isName(given), "name", nameRemedy, "is missing or malformed") {
		top.require(strings.EqualFold(given, folder), "name", "Give both the same", "is %q, and its folder's is %q", given, folder)
	}
	if top.values["hooks"] != nil {
		r.findings.fail(top.place("hooks"), "conflict/script", "Remove them", "a skill may have no hooks")
	}
	if f.addScope(); pkg == "" {
		pkg = f.packageOfPlainSkill()
	}
	a := r.add(asset.Skill, pkg+"/skills/"+given, text, f)
	a.Tools, a.lines["tools"] = append(top.list("allowed_tools"), a.Tools...), max(top.place("allowed_tools").line, a.lines["tools"])
	for _, point := range asset.Point.FindAllStringSubmatch(text, -1) {
		a.Points = append(a.Points, strings.ToLower(point[1]))
	}
	f.require(a.Points == nil || strings.HasPrefix(pkg, "domains/"), "extension points", "Remove them, or move the skill to a domain", "are only for a domain's skills")
	if lines, tokens := strings.Count(text, "\n"), (len(text)+utf8.RuneCountInString(text))/8; lines > 500 || tokens > 5000 {
		r.findings.warn(r.at(name, 1), "contract/length", "Move the details to its references", "it has %d lines and about %d tokens, and should keep to 500 and 5,000", lines, tokens)
	}
	size, folded := len(text), map[string]bool{strings.ToLower(name): true}
	for _, other := range r.below(path.Dir(name)) {
		if other == name || size > maxAsset {
			continue
		} else if folded[strings.ToLower(other)] {
			r.findings.fail(r.at(other, 1), "contract/name", "Rename it", "another file's name differs from this only in its letter case")
		} else if text, ok := r.text(other); ok {
			folded[strings.ToLower(other)] = true
			a.Files[strings.TrimPrefix(other, path.Dir(name)+"/")], size = text, size+len(text)
		}
	}
	if size > maxAsset || len(a.Files) > 500 {
		r.findings.fail(r.at(name, 1), "contract/size", "Split the skill", "its files are over 8 MiB, or over 500")
	}
}

// addScope makes fields of the members of scope, which may be a text such as "application=loans, environment=test".
func (f fields) addScope() {
	scope, members := f.values["scope"], map[string]*yaml.Node{}
	if scope != nil && scope.Kind != yaml.ScalarNode {
		members = f.fieldsOf(f.name, scope).values
	} else if text := f.text("scope"); text != "" && !strings.Contains(text, "=") { // as in skills that were written for another registry
		f.findings.warn(f.place("scope"), "contract/field", "Write it as {application: ID}, or remove it", "this scope is ignored")
	} else {
		for _, pair := range f.list("scope") {
			name, value, _ := strings.Cut(pair, "=")
			members[fieldName(name)] = &yaml.Node{Kind: yaml.ScalarNode, Value: value, Line: scope.Line}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if f.require(slices.Contains([]string{"tenant", "environment", "application", "service"}, name), "scope", "Write it as {application: ID}, with any of tenant, environment and service", "has %q", name) {
			f.values[name] = members[name]
		}
	}
}

func (f fields) packageOfPlainSkill() string {
	switch f.word("layer", "app", "application", "domain", Platform) {
	case Platform:
		return Platform
	case "domain":
		f.require(config.PackageName.MatchString(f.text("domain")), "domain", "Add the domain's ID to the metadata", "is needed in a domain's skill")
		return "domains/" + f.text("domain")
	}
	application := cmp.Or(f.text("application"), f.application)
	f.require(config.PackageName.MatchString(application), "application", "Give --application, or name it in the metadata's scope", "is missing or malformed")
	return "apps/" + application
}

// add reads the fields that every kind may have.
func (r *reader) add(kind asset.Kind, id, text string, f fields) *Asset {
	a := &Asset{Files: asset.Files{kind.Main(): text}, file: f.at(f.name, 0).file, lines: map[string]int{}, alias: f.text("id"), Header: Header{
		Version: asset.Version{ID: id, Kind: kind}, Description: strings.Join(strings.Fields(f.text("description")), " "), Owner: f.text("owner"), Reviewer: f.text("reviewer"), Label: f.text("version"),
		Tenant: f.text("tenant"), Environment: strings.ToLower(f.text("environment")), Service: f.text("service"), Phase: f.word("phase", Generic, "triage", "rca", "mitigation"),
		Contract: f.word("exposure", "internal", "contract") == "contract", DataClass: f.word("data_class", "internal", "public", "confidential", "restricted"),
		DependsOn: f.list("depends_on"), Refs: f.list("refs"), Extends: f.text("extends"), Supersedes: f.text("supersedes"), EvalSet: f.text("eval_set"), Tools: f.list("tools"),
		OverlapReason: f.text("overlap_reason"), ReviewBy: f.date("review_by"), ValidUntil: f.date("valid_until"), Source: f.text("source"),
	}}
	for field := range f.values {
		a.lines[field] = f.place(field).line
	}
	length := utf8.RuneCountInString(a.Description)
	f.require(length <= 1024 && (length > 0 || !kind.IsFound()), "description", "Say in a sentence or two what it is for, and when to load it", "must have 1 to 1,024 characters")
	if layer := f.word("layer", "", "app", "application", "domain", Platform); layer != "" && !strings.HasPrefix(id, layer[:3]) ||
		!slices.Contains([]string{"", Application(id)}, f.text("application")) {
		r.findings.fail(a.at("application", "layer"), "contract/scope", "Remove that field, or move the file", "it claims another scope than that of %s", PackageOf(id))
	}
	if f.word("origin", "human", "agent-generated") != "human" {
		a.RanBy, a.Evidence = f.text("ran_by"), f.list("evidence")
		f.require(a.RanBy != "" && a.Evidence != nil && a.RanBy != a.Reviewer, "origin", "Add evidence and ran_by, and name another reviewer", "needs links to its evidence, and a reviewer other than who ran the agent")
	}
	for _, field := range []string{"status", "channel", "digest", "provenance"} {
		if f.values[field] != nil {
			r.findings.warn(f.place(field), "contract/field", "Remove it", "%s is ignored, since the registry sets it", field)
		}
	}
	r.assets = append(r.assets, a)
	return a
}

// readText is for the kinds that are one file.
func (r *reader) readText(kind asset.Kind, id, name string) {
	if stem := path.Base(id); !isName(strings.NewReplacer("_", "-", ".", "-").Replace(stem)) || path.Dir(id) == "platform/agents" && !slices.Contains(Phases, stem) {
		r.findings.fail(r.at(name, 1), "contract/name", nameRemedy+", or for a phase, one of "+strings.Join(Phases, ", "), "%q is no name for it", stem)
		return
	} else if kind == asset.Environment || kind == asset.Evals {
		r.readYAML(kind, id, name)
		return
	}
	text, f, ok := r.open(name, kind.IsFound())
	if !ok {
		return
	}
	maps.Copy(f.values, r.fieldsOf(name, f.values["metadata"]).values)
	f.addScope()
	switch a := r.add(kind, id, text, f); kind {
	case asset.Procedure:
		f.readSteps(a)
	case asset.Knowledge:
		a.Descriptive, a.Thresholds = f.word("semantic_class", "decision", "descriptive") == "descriptive", slices.Sorted(maps.Keys(r.fieldsOf(name, f.values["thresholds"]).values))
		f.require(a.Source != "", "source", "Say where the fact comes from", "is needed in knowledge")
		f.require(!a.ValidUntil.IsZero() || !a.ReviewBy.IsZero(), "valid_until", "Add either, as in review_by: 2027-06-30", "or review_by is needed in knowledge")
		f.require(!a.Descriptive || a.Thresholds == nil, "thresholds", "Make it semantic_class: decision", "decide something, so they are not descriptive")
	case asset.Instructions:
		if f.readRules(a); slices.Contains(Phases, a.Name()) {
			a.Phase = a.Name()
		}
	}
}

func (f fields) readSteps(a *Asset) {
	steps := f.values["steps"]
	if !f.require(steps != nil && steps.Kind == yaml.SequenceNode && len(steps.Content) > 0, "steps", "List them, as in - {do: TEXT, kind: manual, process: NAME}", "are needed in a procedure") {
		return
	}
	for i, node := range steps.Content {
		step := f.fieldsOf(f.name, node)
		kind, workflow := step.word("kind", "", "manual", "workflow"), step.text("workflow")
		if a.lines[fmt.Sprint("step ", i)] = node.Line; kind == "" || kind == "manual" && step.text("process") == "" || kind == "workflow" && workflow == "" {
			f.findings.fail(f.at(f.name, node.Line), "contract/step", "Give it kind: manual and a process, or kind: workflow and a workflow", "step %d does not say who is accountable for it", i+1)
		}
		a.Steps = append(a.Steps, Step{kind == "manual", workflow})
	}
}

func (f fields) readRules(a *Asset) {
	rules := f.fieldsOf(f.name, f.values["rules"])
	for _, name := range slices.Sorted(maps.Keys(rules.values)) {
		value, err := strconv.ParseFloat(rules.text(name), 64)
		if rules.require(err == nil && !math.IsNaN(value-value) && (strings.HasPrefix(name, "max_") || strings.HasPrefix(name, "min_")), name, "Write it as max_rows: 100", "must start with max_ or min_, and be a number") {
			if a.Rules == nil {
				a.Rules, a.Files[asset.RulesFile] = map[string]float64{}, "Rules, of which the tighter holds where two have one name:\n"
			}
			a.Rules[name], a.lines[name] = value, rules.place(name).line
			a.Files[asset.RulesFile] += fmt.Sprintf("- %s: %s\n", name, rules.text(name))
		}
	}
}

// readProfile makes one asset of a package's two files, in whichever order they come.
func (r *reader) readProfile(pkg, name string, isManifest bool) {
	var text string
	var f fields
	var ok bool
	if !isManifest {
		text, f, ok = r.open(name, false)
	} else if source, isText := r.text(name); isText {
		var node *yaml.Node
		node, ok = r.parse(name, source)
		f = r.fieldsOf(name, node)
	}
	if !ok {
		return
	}
	claimed := f.list("depends_on")
	delete(f.values, "depends_on") // which here names applications
	f.addScope()
	a := r.add(asset.Profile, pkg+"/profile", text, f)
	a.claimed = claimed
	f.readRules(a)
	if i := slices.IndexFunc(r.assets, func(other *Asset) bool { return other.ID == a.ID }); r.assets[i] != a { // package.yaml sorts first, and has the fields
		first := r.assets[i]
		if r.assets = r.assets[:len(r.assets)-1]; isManifest {
			first, a, r.assets[i] = a, first, a
		}
		first.Files[asset.Profile.Main()], first.Tenant, first.claimed = a.Files[asset.Profile.Main()], cmp.Or(a.Tenant, first.Tenant), append(first.claimed, a.claimed...)
		bare := Header{Version: a.Version, Description: a.Description, Owner: a.Owner, Label: a.Label, Tenant: a.Tenant, Phase: Generic, DataClass: "internal"}
		if !reflect.DeepEqual(a.Header, bare) {
			r.findings.fail(a.at(), "contract/field", "Move them there", "the profile's fields belong in package.yaml, where there is one")
		}
	}
}

func (r *reader) readYAML(kind asset.Kind, id, name string) {
	text, ok := r.text(name)
	if !ok {
		return
	}
	node, ok := r.parse(name, text)
	if !ok {
		return
	}
	a := r.add(kind, id, text, r.fieldsOf(name, nil))
	if kind == asset.Environment {
		a.Environment = a.Name()
		return
	} else if node.Kind == yaml.MappingNode {
		node = cmp.Or(r.fieldsOf(name, node).values["cases"], node)
	}
	if err := node.Decode(&a.cases); err != nil {
		r.failYAML(name, err)
		return
	}
	for i, c := range a.cases {
		if a.lines[fmt.Sprint("case ", i)] = node.Content[i].Line; strings.TrimSpace(c.Request) == "" || len(c.Request) > 4096 || c.Loads == nil || c.Phase != "" && !slices.Contains(Phases, c.Phase) {
			r.findings.fail(a.at(fmt.Sprint("case ", i)), "contract/case", "Write it as {request: TEXT, loads: [ID]}, with loads: [] if it should load nothing", "the case lacks its request or its loads, or has an unknown phase")
		}
	}
}

// seal fills in what follows from the rest.
func (a *Asset) seal() {
	if a.Kind == asset.Evals {
		text, _ := json.MarshalIndent(a.cases, "", "  ") // it is plain data
		a.Files[a.Kind.Main()] = string(text) + "\n"
	}
	a.Digest, a.Size = a.Files.Digest(), len(asset.Copy{Version: a.Version, Files: a.Files}.Text())
}

// Cases returns those in the content of an asset of the kind evals.
func Cases(files asset.Files) (cases []Case, _ error) {
	err := json.Unmarshal([]byte(files[asset.Evals.Main()]), &cases)
	return cases, err
}
