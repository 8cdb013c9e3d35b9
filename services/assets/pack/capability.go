package pack

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

var (
	token = regexp.MustCompile("`?[\\w.-]+`?")
	// compound is a word that is no plain one.
	compound = regexp.MustCompile(`\w[_.-]\w|[a-z][A-Z]`)
	prefixed = regexp.MustCompile(`^.*(__|\.)`)
)

// mentioned returns the names that a word could be, with and without the prefix of a server.
func mentioned(word string) []string {
	name := strings.Trim(word, "`_.-")
	if !strings.HasPrefix(word, "`") && !compound.MatchString(name) {
		return nil
	}
	return slices.Compact([]string{name, prefixed.ReplaceAllString(name, "")})
}

func (g *gates) checkTools(a *Asset) {
	if g.Impact == nil || a.Kind != asset.Skill && a.Kind != asset.Extension {
		return
	}
	const remedy = "Leave the tool out, and point to a procedure for whatever changes something"
	isAbove := func(impact call.Impact) bool {
		return impact == call.Binding || Application(a.ID) != "" && impact != call.Read
	}
	for _, tool := range a.Tools {
		if isAbove(g.Impact(tool)) {
			g.fail(a.at("tools"), "capability/tool", remedy, "it names %s, which the catalogue does not class as reading", tool)
		}
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(a.Files)) {
		file := a.at().file
		if name != a.Kind.Main() {
			file = filepath.Join(filepath.Dir(file), name)
		}
		for _, at := range token.FindAllStringIndex(a.Files[name], -1) {
			for _, tool := range mentioned(a.Files[name][at[0]:at[1]]) {
				if !seen[tool] && !slices.Contains(a.Tools, tool) && g.Impact(tool) != "" && isAbove(g.Impact(tool)) {
					g.fail(place{file, lineOf(a.Files[name], at[0])}, "capability/tool", remedy, "it names %s, whose impact is %s", tool, g.Impact(tool))
				}
				seen[tool] = true
			}
		}
	}
}
