package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// These are the walks through the pages that a newcomer reads first.

func walkReadme(r *reader) {
	r.enter("qifeng demo", "Bank-Error: replayed")
	r.link("docs", "docs")
	r.enter("grep", "bank.signed-event")
	r.enter("verify", "authentic and complete")
	r.enterFor(1, "sed", "rejected")
}

func walkQuickstart(r *reader) {
	r.need("curl")
	r.rehearse()
	r.start("serve")
	r.start("adapter")
	r.enter("check", "ok +route /mcp")
	r.enter("curl", "USD/CNY")
	r.enter("call", `"tools".*reconcile`)
	r.enter("curl", "not signed")
}

// A translation that lacks a command, an error's name or a section has fallen behind.
func TestManualsTranslationsMatchTheirOriginals(t *testing.T) {
	names := func(p page) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile("`[^`]+`").FindAllString(p.prose, -1))))
	}
	for _, name := range []string{"README.md", "docs/partners/guide.md"} {
		original, translation := readPage(name), readPage(strings.TrimSuffix(name, ".md")+".zh-CN.md")
		if want, got := original.commands(), translation.commands(); !slices.Equal(got, want) {
			t.Errorf("%s has the commands %q, want %q", translation.name, got, want)
		}
		if want, got := names(original), names(translation); !slices.Equal(got, want) {
			t.Errorf("%s has the names %s, want %s", translation.name, got, want)
		}
		if want, got := len(original.anchors()), len(translation.anchors()); got != want {
			t.Errorf("%s has %d headings, want %d", translation.name, got, want)
		}
	}
}
