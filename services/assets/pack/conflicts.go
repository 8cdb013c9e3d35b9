package pack

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
)

// heavyOverlap is the share of their terms that two descriptions may not have in common.
const heavyOverlap = 0.8

// checkConflicts compares each changed asset with those that a session could have beside it.
func (g *gates) checkConflicts() {
	byPackage := map[string][]*Asset{}
	for _, a := range g.changed {
		byPackage[PackageOf(a.ID)] = append(byPackage[PackageOf(a.ID)], a)
	}
	for _, pkg := range slices.Sorted(maps.Keys(byPackage)) {
		n := g.neighbours(pkg)
		for _, a := range byPackage[pkg] {
			for _, name := range a.Thresholds {
				if i := slices.IndexFunc(n.thresholds[name], a.meets); i >= 0 {
					g.fail(a.at("thresholds"), "conflict/threshold", "Define it once, and refer to that", "%s defines %s too", n.thresholds[name][i].ID, name)
				}
			}
			g.checkThresholdsBelow(a)
			if other := n.overlapping(a); other != nil {
				g.fail(a.at("description"), "conflict/overlap", "Say what sets it apart, or give an overlap_reason", "its description is nearly that of %s", other.ID)
			}
		}
	}
}

// checkThresholdsBelow looks at the applications that have an asset in their scope, and have not changed.
func (g *gates) checkThresholdsBelow(a *Asset) {
	if a.Thresholds == nil || g.Directory == nil {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(g.Directory.Applications)) {
		if !slices.Contains(g.above("apps/"+id), PackageOf(a.ID)) && (!a.Contract || !slices.Contains(g.Directory.Applications[id].DependsOn, Application(a.ID))) {
			continue
		}
		for _, h := range g.contents("apps/" + id) {
			if i := slices.IndexFunc(h.Thresholds, func(name string) bool { return slices.Contains(a.Thresholds, name) }); i >= 0 && h.Number > 0 && a.meets(h) {
				g.fail(a.at("thresholds"), "conflict/threshold", "Define it once, and refer to that", "%s defines %s too", h.ID, h.Thresholds[i])
			}
		}
	}
}

// meets reports whether one session can have both.
func (h *Header) meets(other *Header) bool {
	agree := func(a, b, wildcard string) bool { return a == b || a == wildcard || b == wildcard }
	return h.ID != other.ID && agree(h.Tenant, other.Tenant, "") && agree(h.Environment, other.Environment, "") && agree(h.Service, other.Service, "") && agree(h.Phase, other.Phase, Generic)
}

// A neighbourhood indexes the assets of a scope.
type neighbourhood struct {
	thresholds map[string][]*Header
	skills     []*Header
	sizes      []int            // of their descriptions, in terms
	postings   map[string][]int // the skills that have each term
}

func (g *gates) neighbours(pkg string) *neighbourhood {
	n, packages := &neighbourhood{thresholds: map[string][]*Header{}, postings: map[string][]int{}}, append(g.above(pkg), pkg)
	var dependencies []string
	if g.Directory != nil && g.Directory.Applications[Application(pkg)] != nil {
		for _, id := range g.Directory.Applications[Application(pkg)].DependsOn {
			dependencies = append(dependencies, "apps/"+id)
		}
	}
	for _, p := range append(packages, dependencies...) {
		for _, id := range slices.Sorted(maps.Keys(g.contents(p))) {
			if h := g.find(id); h.Contract || !slices.Contains(dependencies, p) {
				n.add(h)
			}
		}
	}
	return n
}

func (n *neighbourhood) add(h *Header) {
	for _, name := range h.Thresholds {
		n.thresholds[name] = append(n.thresholds[name], h)
	}
	if h.Kind != asset.Skill {
		return
	}
	terms := termsOf(h.Description)
	for _, term := range terms {
		n.postings[term] = append(n.postings[term], len(n.skills))
	}
	n.skills, n.sizes = append(n.skills, h), append(n.sizes, len(terms))
}

func (n *neighbourhood) overlapping(a *Asset) *Header {
	if a.Kind != asset.Skill || a.OverlapReason != "" {
		return nil
	}
	terms, shared := termsOf(a.Description), make([]int, len(n.skills))
	for _, term := range terms {
		for _, i := range n.postings[term] {
			shared[i]++
		}
	}
	for i, other := range n.skills {
		if shared[i] > 0 && float64(shared[i]) >= heavyOverlap*float64(len(terms)+n.sizes[i]-shared[i]) &&
			a.meets(other) && other.OverlapReason == "" && a.Supersedes != other.ID && other.Supersedes != a.ID {
			return other
		}
	}
	return nil
}

var word = regexp.MustCompile(`\p{Han}+|[^\p{Han}\PL]+|\pN+`)

// termsOf returns a text's words, and for Chinese, which has no spaces, its pairs of characters.
func termsOf(text string) (terms []string) {
	for _, w := range word.FindAllString(strings.ToLower(text), -1) {
		runes := []rune(w)
		if len(runes) < 3 || !unicode.Is(unicode.Han, runes[0]) {
			terms = append(terms, w)
			continue
		}
		for i := range runes[1:] {
			terms = append(terms, string(runes[i:i+2]))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(terms)))
}
