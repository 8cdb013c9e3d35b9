package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestADraftRewritesOnlyWhatItChanges(t *testing.T) {
	type path = config.Path
	add := func(d *config.Draft) { d.Insert(path{"apps", 0}, config.Section("id", "new")) }
	remove := func(d *config.Draft) { d.Delete(path{"apps", 0}) }
	end := func(d *config.Draft) { d.Set(path{"apps", 0, "end"}, "2030-01-31") }
	key := func(d *config.Draft) { d.Append(path{"apps", 0, "keys"}, config.Section("file", "b")) }
	for _, c := range []struct {
		before string
		edit   func(*config.Draft)
		after  string
	}{
		{"a: 1 # one\n# last", add, "a: 1 # one\napps:\n  - id: new\n# last\n"},
		{"---\napps: [] # none\n\nb: 2\n", add, "---\napps: # none\n  - id: new\n\nb: 2\n"},
		{"apps:\n# old\n- id: old\nb: 2\n", add, "apps:\n- id: new\n# old\n- id: old\nb: 2\n"},
		{"apps: [\n  {id: 0010}, # old\n]\nb: 2\n", add, "# old\napps:\n  - id: new\n  - id: \"0010\"\nb: 2\n"},
		{"apps:\n  - id: a # own\n    keys:\n    - x\n\n  # next\n  - id: b\n", remove, "apps:\n\n  # next\n  - id: b\n"},
		{"# all\napps:\n  - id: a # own\n# next\nb: 2\n", remove, "# all\napps: []\n# next\nb: 2\n"},
		{"apps:\n  - end: 2020-01-01 # agreed\n    id: a\n", end, "apps:\n  - end: \"2030-01-31\" # agreed\n    id: a\n"},
		{"apps:\n  -\n    id: 'a # b'\n  - id: c\n", end, "apps:\n  -\n    id: 'a # b'\n    end: \"2030-01-31\"\n  - id: c\n"},
		{"apps:\n  - {id: a} # 甲\n", end, "apps:\n  - id: a # 甲\n    end: \"2030-01-31\"\n"},
		{"apps:\n  - keys:\n      - file: a # first\n    id: a\n", key, "apps:\n  - keys:\n      - file: a # first\n      - file: b\n    id: a\n"},
		{"apps:\n  - keys: [{file: a}]\n    id: a\n", key, "apps:\n  - keys:\n      - file: a\n      - file: b\n    id: a\n"},
		{"k: &k [a]\napps:\n  - keys: *k\n", key, "k: &k [a]\napps:\n  - keys:\n      - a\n      - file: b\n"},
		{"a: 1\n", func(d *config.Draft) { d.Set(path{"a"}, "x\ndev: true # \x1b") }, `a: "x\ndev: true # \x1b"` + "\n"},
		// These would change another app too.
		{"apps:\n  - keys: &k\n      - a\n  - keys: *k\n", key, ""},
		{"apps:\n  - limits: &l {rate: 1}\n  - limits: *l\n", remove, ""},
	} {
		for _, save := range []func(string) string{strings.Clone, func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }} {
			file := filepath.Join(t.TempDir(), "a.yaml")
			draft := testkit.Must(config.NewDraft(file, []byte(save(c.before))))
			c.edit(draft)
			err := draft.Save()
			if got, _ := os.ReadFile(file); c.after == "" && (err == nil || got != nil) || c.after != "" && string(got) != save(c.after) {
				t.Errorf("from %q: got %q, %v", c.before, got, err)
			}
		}
	}
}
