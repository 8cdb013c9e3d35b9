package pack

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// A World is what the gates know besides the assets before them. The zero World knows nothing, and they then check what they can.
type World struct {
	Directory *config.Directory
	// Impact is a tool's in the catalogues, or empty.
	Impact func(tool string) call.Impact
	// Active returns a package's assets in production.
	Active func(pkg string) []*Header
}

type gates struct {
	World
	changed  []*Asset
	packages map[string]map[string]*Header // as they would be
	Findings
}

// Judge holds assets to the gates of contract, capability and conflict. It fills in which skill an extension extends.
func (w World) Judge(changed []*Asset) Findings {
	g := &gates{World: w, changed: changed, packages: map[string]map[string]*Header{}}
	for _, a := range changed {
		g.contents(PackageOf(a.ID))[a.ID] = &a.Header
	}
	for _, a := range changed {
		if g.checkScope(a) {
			g.checkLinks(a)
			g.checkSteps(a)
			g.checkStanding(a)
			g.checkTools(a)
		}
	}
	g.checkCycles()
	g.checkConflicts()
	return g.Findings
}

func (g *gates) contents(pkg string) map[string]*Header {
	if g.packages[pkg] == nil {
		g.packages[pkg] = map[string]*Header{}
		if g.Active != nil {
			for _, h := range g.Active(pkg) {
				g.packages[pkg][h.ID] = h
			}
		}
	}
	return g.packages[pkg]
}

func (g *gates) find(id string) *Header { return g.contents(PackageOf(id))[id] }

// above returns the packages that come with one in every session. Without a directory, any domain might.
func (g *gates) above(pkg string) []string {
	switch {
	case pkg == Platform:
		return nil
	case Application(pkg) == "":
		return []string{Platform}
	case g.Directory == nil:
		return append(slices.DeleteFunc(slices.Sorted(maps.Keys(g.packages)), func(p string) bool { return !strings.HasPrefix(p, "domains/") }), Platform)
	}
	packages := []string{Platform}
	if application := g.Directory.Applications[Application(pkg)]; application != nil {
		for _, domain := range application.Domains {
			packages = append(packages, "domains/"+domain)
		}
	}
	return packages
}

func (g *gates) checkScope(a *Asset) bool {
	if g.Directory == nil {
		return true
	}
	const remedy = "A scope comes from the bank's directory; correct this, or have the directory changed"
	pkg, application := PackageOf(a.ID), g.Directory.Applications[Application(a.ID)]
	switch _, known := g.Directory.Owners[pkg]; {
	case !known:
		g.fail(a.at("application"), "contract/scope", remedy, "the directory has no %s", pkg)
	case len(g.contents(pkg)) > MaxAssets:
		g.fail(a.at(), "contract/size", "Deactivate some", "%s would have over %d assets", pkg, MaxAssets)
	case application != nil && a.Tenant != "" && a.Tenant != application.Tenant:
		g.fail(a.at("tenant"), "contract/scope", remedy, "%s is not of the tenant %q", pkg, a.Tenant)
	case application != nil && slices.ContainsFunc(a.claimed, func(id string) bool { return !slices.Contains(application.DependsOn, id) }):
		g.fail(a.at(), "contract/scope", remedy, "it claims a dependency that %s does not have", pkg)
	default:
		return true
	}
	return false
}

func (g *gates) checkLinks(a *Asset) {
	if a.Kind == asset.Extension && a.Extends == "" {
		g.findPoint(a)
	}
	check := func(field string, ids ...string) {
		for _, id := range ids {
			if id != "" {
				g.checkLink(a, field, id)
			}
		}
	}
	check("depends_on", a.DependsOn...)
	check("refs", a.Refs...)
	check("extends", a.Extends)
	check("supersedes", a.Supersedes)
	check("eval_set", a.EvalSet)
	for i, c := range a.cases {
		check(fmt.Sprint("case ", i), c.Loads...)
	}
}

func (g *gates) findPoint(a *Asset) {
	var skills []string
	for _, pkg := range g.above(PackageOf(a.ID)) {
		for id, h := range g.contents(pkg) {
			if slices.Contains(h.Points, a.Name()) {
				skills = append(skills, id)
			}
		}
	}
	if len(skills) == 1 {
		a.Extends = skills[0]
	} else if g.Directory != nil || len(skills) > 1 {
		g.fail(a.at("extends"), "contract/missing", "Name the file after the point, and the skill in extends", "%d skills of its domains have the extension point %q", len(skills), a.Name())
	}
}

func (g *gates) checkLink(a *Asset, field, id string) {
	at, from, to, target := a.at(field), PackageOf(a.ID), PackageOf(id), g.find(id)
	isOfDomain := target != nil && target.Kind == asset.Skill && strings.HasPrefix(id, "domains/") && Application(from) != ""
	switch {
	case target == nil && g.Directory == nil && len(g.contents(to)) == 0:
		g.warn(at, "contract/missing", "Publishing will check it", "%s is not in this folder", id)
	case target == nil:
		g.fail(at, "contract/missing", "Publish that first or with it, or remove the reference", "%s is missing, inactive or revoked", id)
	case field == "supersedes" && (!isOfDomain || a.Kind != asset.Skill):
		g.fail(at, "contract/supersedes", "Remove it", "only an application's skill may supersede another, and only a domain's")
	case field == "extends" && (!isOfDomain || a.Kind != asset.Extension || !slices.Contains(target.Points, a.Name())):
		g.fail(at, "contract/missing", "Name an extension's file after a point in a domain's skill", "%s has no extension point for it", id)
	case field == "eval_set" && target.Kind != asset.Evals:
		g.fail(at, "contract/missing", "Name a file in evals", "%s is no set of cases", id)
	case a.Contract && !target.Contract && (field == "refs" || field == "depends_on"):
		g.fail(at, "contract/exposure", "Give that one exposure: contract, or remove the reference", "%s is internal, so no contract may refer to it", id)
	case field == "eval_set" && to == from, slices.Contains(g.above(from), to):
	case !target.Contract && Application(to) != "" && to != from:
		g.fail(at, "contract/exposure", "Give that one exposure: contract, or remove the reference", "%s is internal, so no other package may refer to it", id)
	case to != from && (Application(from) == "" || g.Directory != nil && !slices.Contains(g.Directory.Applications[Application(from)].DependsOn, Application(to))):
		g.fail(at, "contract/scope", "Remove the reference, or have the directory changed", "%s is outside the scope of %s", id, from)
	}
}

func (g *gates) checkCycles() {
	onPath, done := map[string]bool{}, map[string]bool{}
	var visit func(id string, path []string) []string
	visit = func(id string, path []string) (cycle []string) {
		h := g.find(id)
		if onPath[id] {
			return append(path[slices.Index(path, id):], id)
		} else if h == nil || done[id] {
			return nil
		}
		onPath[id], done[id], path = true, true, append(path, id)
		defer delete(onPath, id)
		for _, next := range h.Links() {
			if cycle = visit(next, path); cycle != nil {
				break
			}
		}
		return cycle
	}
	for _, a := range g.changed {
		if cycle := visit(a.ID, nil); cycle != nil {
			g.fail(a.at("refs", "depends_on"), "contract/cycle", "Remove one of the references", "the references go round: %.500s", strings.Join(cycle, " → "))
		}
	}
}

func (g *gates) checkSteps(a *Asset) {
	for i, step := range a.Steps {
		if g.Directory == nil || step.Workflow == "" {
			continue
		} else if admitted, at := slices.Contains(g.Directory.Workflows, step.Workflow), a.at(fmt.Sprint("step ", i)); admitted && step.Manual {
			g.fail(at, "contract/step", "Make it kind: workflow", "step %d is manual, and its workflow %s is admitted by now", i+1, step.Workflow)
		} else if !admitted && !step.Manual {
			g.fail(at, "contract/step", "Make it manual, or have the workflow registered", "step %d names the workflow %s, which is not registered", i+1, step.Workflow)
		}
	}
}

// checkStanding holds an application's rules to the platform's, and each session's standing text to its size.
func (g *gates) checkStanding(a *Asset) {
	if !a.Kind.Stands() {
		return
	}
	packages := []string{PackageOf(a.ID)}
	if packages[0] == Platform && g.Directory != nil {
		packages = append(packages, slices.Sorted(maps.Keys(g.Directory.Owners))...)
	}
	platform := g.standingSize(Platform)
	for _, pkg := range packages {
		size := platform
		if Application(pkg) != "" {
			size += g.standingSize(pkg)
		}
		if size > MaxStanding {
			g.fail(a.at(), "contract/size", "Move the details to skills or knowledge", "the standing instructions and the profile for %s would have %d bytes, of %d", pkg, size, MaxStanding)
			break
		}
	}
	for _, h := range g.contents(Platform) {
		for _, name := range slices.Sorted(maps.Keys(a.Rules)) {
			if bound, set := h.Rules[name]; set && a.Kind == asset.Profile && a.Rules[name] != bound && a.Rules[name] > bound == strings.HasPrefix(name, "max_") {
				g.fail(a.at(name), "conflict/rule", "Tighten it, or remove it", "%s loosens the platform's %v", name, bound)
			}
		}
	}
}

// standingSize counts the largest of a package's texts that are each for one phase or environment.
func (g *gates) standingSize(pkg string) (size int) {
	largest := 0
	for id, h := range g.contents(pkg) {
		if h.Kind == asset.Environment || strings.HasPrefix(id, "platform/agents/") && h.Phase != Generic {
			largest = max(largest, h.Size)
		} else if h.Kind.Stands() {
			size += h.Size
		}
	}
	return size + largest
}
