package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func writeTools(t testing.TB, files map[string]string) (dir string) {
	dir = t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestACatalogueMayBeAFolder(t *testing.T) {
	entry := func(name string) string {
		return "catalogue:\n  - {tools: [" + name + "], class: {level: A1, impact: L1}, aliases: [别名]}\n"
	}
	var c Catalogue
	dir := writeTools(t, map[string]string{
		"a.yaml": "\ufeff" + strings.ReplaceAll(entry("a"), "\n", "\r\n"), "贷款/B.YML": entry(`"b_*"`), ".#a.yaml": "{", "..data/a.yaml": entry("a"), "README.md": "{",
	})
	if err := c.readTools(dir, nil, true); err != nil || len(c.Entries) != 1 || fmt.Sprint(c.Entries[0].Tools, c.Hints["b_*"].Aliases) != "[a b_*] [别名]" {
		t.Errorf("got %+v, %v", c, err)
	}
	for want, files := range map[string]map[string]string{
		"has no .yaml or .yml file":                                {"tools.txt": entry("a")},
		`b.yaml:2: catalogue[0].tools: "a" is in catalogue[0] of `: {"a.yaml": entry("a"), "b.yaml": entry("a")},
		"one of the gateway's own tools":                           {"a.yaml": entry("call_tool")},
		"a * without quotes":                                       {"a.yaml": entry("*_rates, *")},
	} {
		if err := new(Catalogue).readTools(writeTools(t, files), nil, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// A long comment makes any file one for the quicker parser.
func TestALargeFileIsReadAsASmallOneIs(t *testing.T) {
	const class = "class: {level: A1, impact: L1}"
	padding, quickly := "\n# "+strings.Repeat("x", bulkSize), 0
	for _, entry := range []string{
		"tools: [a], " + class + ", domain: 信贷, examples: ['我能贷 多少', \"a\\tb\"], long_running: True, always_listed: false",
		"tools: [0010, 1002.10, 0x1F, 1e3, 1_000, 2027-01-31, yes, no], " + class,
		"tools: [a], class: &c {level: A1, impact: L2}}\n  - {tools: [b], class: *c, for: {branches: [0571]}, bind: {amounts: [a.b], currency: CNY, elicited: {amounts: [c]}}",
		"tools: [a], " + class + ", for: &f {roles: [r]}}\n  - {tools: [b], " + class + ", for: {<<: *f}",
		"tools: [true, .inf, .NaN], " + class, "tools: [!!str a], " + class, "tools: a, " + class, "tools: [a, ~], " + class, "tools: [[a]], " + class,
		"tools: [a], for: , " + class, "tools: [a], for: {roles: []}, " + class, "tools: [a], tools: [b], " + class, "tools: [a], Class: {}",
		"tools: [a], stock_clients: yes, " + class, "tools: [a], stock_clients: 'true', " + class, "tools: [a, a], " + class, "tools: [a], class: {level: A9}",
		"tools: [a], " + class + "}\n---\ncatalogue:\n  - {tools: [b]", "tools: [\xff], " + class,
	} {
		var outcomes [2]string
		var read [2]Catalogue
		for i, end := range []string{"", padding} {
			text := "catalogue:\n  - {" + entry + "}" + end
			dir := writeTools(t, map[string]string{"tools.yaml": text})
			outcomes[i] = strings.ReplaceAll(fmt.Sprint(read[i].readTools(dir, nil, false)), dir, "")
			if d, err := parseBulk("", text, new(toolsFile)); err == nil && d.locate != nil {
				quickly++
			}
		}
		if outcomes[0] != outcomes[1] || !reflect.DeepEqual(read[0], read[1]) {
			t.Errorf("%s\nsmall: %s, %+v\nlarge: %s, %+v", entry, outcomes[0], read[0], outcomes[1], read[1])
		}
	}
	if quickly != 6 {
		t.Errorf("the quicker parser took %d", quickly)
	}
}

// BenchmarkReadTools reads 300 files that have an entry, with hints, for each of 300,000 tools.
func BenchmarkReadTools(b *testing.B) {
	files := map[string]string{}
	for file := range 300 {
		var text strings.Builder
		text.WriteString("catalogue:\n")
		for i := range 1000 {
			fmt.Fprintf(&text, "  - tools: [tool_%d_%d]\n    class: {level: A2, impact: L1}\n    for: {branches: [%04d], roles: [teller]}\n    aliases: [查询余额%d]\n", file, i, i%250, i)
		}
		files[fmt.Sprint(file, ".yaml")] = text.String()
	}
	dir := writeTools(b, files)
	for b.Loop() {
		if err := new(Catalogue).readTools(dir, nil, true); err != nil {
			b.Fatal(err)
		}
	}
}
