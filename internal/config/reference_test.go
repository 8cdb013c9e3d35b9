package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A fileKey is a name, such as "kind", and what it is under, such as "routes[]".
type fileKey struct{ file, under, name string }

func keysOf(file, under string, t reflect.Type) (keys []fileKey) {
	switch t.Kind() {
	case reflect.Pointer:
		return keysOf(file, under, t.Elem())
	case reflect.Slice:
		if reflect.PointerTo(t).Implements(reflect.TypeFor[yaml.InterfaceUnmarshaler]()) { // which may be one item
			return keysOf(file, under, t.Elem())
		}
		return keysOf(file, under+"[]", t.Elem())
	case reflect.Struct:
		if reflect.PointerTo(t).Implements(reflect.TypeFor[yaml.NodeUnmarshaler]()) {
			return nil
		}
		for field := range t.Fields() {
			below := under
			if name, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); option != "inline" {
				keys, below = append(keys, fileKey{file, under, name}), strings.TrimPrefix(under+"."+name, ".")
			}
			keys = append(keys, keysOf(file, below, field.Type)...)
		}
	}
	return keys
}

// manual returns a page, or for "page#anchor" that section with its subsections.
func manual(t *testing.T, link string) string {
	page, anchor, _ := strings.Cut(link, "#")
	text := string(testkit.Must(os.ReadFile(filepath.Join("../../docs/reference", page))))
	if anchor == "" {
		return text
	}
	for _, heading := range regexp.MustCompile(`\n(##+) (.*)`).FindAllStringSubmatch(text, -1) {
		if strings.NewReplacer(" ", "-", ".", "", ",", "").Replace(strings.ToLower(heading[2])) == anchor {
			_, rest, _ := strings.Cut(text, heading[0]+"\n")
			return regexp.MustCompile(`\n(##|`+heading[1]+`) `).Split(rest, 2)[0]
		}
	}
	t.Errorf("%s has no such heading", link)
	return ""
}

func codeSpans(text string) (spans []string) {
	for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(text, -1) {
		spans = append(spans, match[1])
	}
	return spans
}

func TestReferenceListsEveryKey(t *testing.T) {
	inCode := slices.Concat(keysOf("gatewayyaml", "", reflect.TypeFor[gatewayFile]()), keysOf("adapteryaml", "", reflect.TypeFor[adapterFile]()))
	listed := map[fileKey]bool{}
	rows := regexp.MustCompile(`(?m)^\| (.*) \| (.*) \| \[.*\]\((.*)\) \|$`)
	for _, section := range []string{"gatewayyaml", "adapteryaml", "in-both"} {
		for _, row := range rows.FindAllStringSubmatch(manual(t, "configuration-keys.md#"+section), -1) {
			parents, explanation := codeSpans(row[1]), manual(t, row[3])
			if parents == nil {
				parents = []string{""}
			}
			for _, name := range codeSpans(row[2]) {
				if !regexp.MustCompile("[`.]" + name + "[`.:[]|[ {\n]" + name + ":").MatchString(explanation) {
					t.Errorf("%s does not explain %s", row[3], name)
				}
				for _, parent := range parents {
					end, anyStart := strings.CutPrefix(parent, "…")
					exists := false
					for _, key := range inCode {
						if key.name == name && (key.file == section || section == "in-both") && (key.under == parent || anyStart && strings.HasSuffix(key.under, end)) {
							listed[key], exists = true, true
						}
					}
					if !exists {
						t.Errorf("the code has no key %s under %q", name, parent)
					}
				}
			}
		}
	}
	for _, key := range inCode {
		if !listed[key] {
			t.Errorf("docs/reference/configuration-keys.md lacks %+v", key)
		}
	}
}

func TestDocumentedDefaultsAreTheCodes(t *testing.T) {
	// read decodes a table's keys and defaults as a config would be.
	read := func(link string, into any) {
		var text strings.Builder
		for _, row := range regexp.MustCompile("(?m)^\\| (`.*?`) \\| ([+\\d].*?) \\|").FindAllStringSubmatch(manual(t, link), -1) {
			for i, name := range codeSpans(row[1]) {
				text.WriteString(name + ": " + strings.Split(row[2], ", ")[i] + "\n")
			}
		}
		if err := yaml.UnmarshalWithOptions([]byte(text.String()), into, yaml.Strict()); err != nil {
			t.Fatal(err)
		}
	}
	var limits Limits
	if read("../operators/configuration.md#limits", &limits); limits != defaultLimits {
		t.Errorf("the manual has %+v", limits)
	}
	var ledger LedgerSettings
	if read("../operators/ledger.md#settings", &ledger); ledger != DefaultLedger {
		t.Errorf("the manual has %+v", ledger)
	}
}
