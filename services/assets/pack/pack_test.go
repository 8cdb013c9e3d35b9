package pack

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

type folder = map[string]string

func skill(name, fields string) string {
	return fmt.Sprintf("---\nname: %s\ndescription: All about %[1]s\nmetadata: {%s}\n---\nText.\n", name, fields)
}

func fact(fields string) string {
	return "---\ndescription: A fact\nsource: s\nreview_by: 2999-01-01\n" + fields + "\n---\nText.\n"
}

func write(t *testing.T, files folder) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if target, isLink := strings.CutPrefix(text, "→"); isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(text), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

var bank = World{
	Directory: &config.Directory{
		Owners: map[string][]string{"platform": nil, "domains/d": nil, "apps/a": nil, "apps/b": nil, "apps/c": nil}, Workflows: []string{"admitted"},
		Applications: map[string]*config.Application{"a": {ID: "a", Domains: []string{"d"}, DependsOn: []string{"b"}}, "b": {ID: "b"}, "c": {ID: "c"}},
	},
	Impact: func(tool string) call.Impact {
		return map[string]call.Impact{"read_it": call.Read, "draft_it": call.Draft, "pay_it": call.Binding}[tool]
	},
}

// findings are each FILE:LINE RULE, and a warning has a question mark.
func findings(t *testing.T, files folder) (string, []*Asset) {
	assets, found, err := Read(write(t, files), "a")
	if err != nil {
		t.Fatal(err)
	}
	var texts []string
	for _, f := range append(found, bank.Judge(assets)...) {
		if texts = append(texts, fmt.Sprint(filepath.Base(f.File), ":", f.Line, " ", f.Rule, map[bool]string{true: "?"}[f.Warning])); f.Remedy == "" || strings.Contains(f.Problem, "%!") {
			t.Error(f)
		}
	}
	return strings.Join(texts, ", "), assets
}

func TestASkillAsPeopleSaveItIsLikeACleanOne(t *testing.T) {
	const clean = "---\nname: x\ndescription: 排查 慢查询\n---\n⚠️ Text 👨‍💻.\n"
	_, want := findings(t, folder{"x/SKILL.md": clean})
	for _, text := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n")} {
		if found, got := findings(t, folder{"skills/X/skill.md": text, "README.md": "", "ci.sh": "", "skills/X/.DS_Store": "\x00"}); found != "" || got[0].Version != want[0].Version {
			t.Errorf("%q: %s", text, found)
		}
	}
	for _, fields := range []string{
		"description: >\n  排查\n  慢查询\n", `description: "排查 慢查询"`, "Description: '排查 慢查询'", "description: |-\n  排查 慢查询\n\n# a comment",
		"description: 排查 慢查询\nlicense: MIT\nstatus: beta\nargument-hint: [a] [b]\nmore: [a, {b: c}]\nmetadata:\n  author: x\n  version: 1.0", "description: 排查 慢查询\nmetadata:",
	} {
		if found, got := findings(t, folder{"x/SKILL.md": "\n--- \nname: x\n" + fields + "\n---"}); found != "" || got[0].Description != want[0].Description {
			t.Errorf("%q: %s", fields, found)
		}
	}
}

func TestEachFaultHasItsFileLineAndRule(t *testing.T) {
	const x, y, base, k = "apps/a/skills/x/SKILL.md", "apps/a/skills/y/SKILL.md", "domains/d/skills/base/SKILL.md", "apps/a/knowledge/k.md"
	sop := func(step string) folder {
		return folder{"apps/a/sops/s.md": "---\ndescription: d\nsteps:\n- {" + step + "}\n---\n"}
	}
	bomb := "---\nname: x\ndescription: d\na0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range []struct {
		files folder
		want  string
	}{
		{folder{x: "Text."}, "SKILL.md:1 contract/frontmatter"},
		{folder{x: "---\nname: x\ndescription: Use when: slow\n---\n"}, "SKILL.md:3 contract/yaml"},
		{folder{x: "---\nname: x\nNAME: x\n---\n"}, "SKILL.md:3 contract/yaml"},
		{folder{x: "---\nname: x\ndescription: \"a\\u202eb\"\n---\n"}, "SKILL.md:3 contract/yaml"},
		{folder{x: "---\nname: x\ndescription: !!str \"a\\u202eb\"\n---\n"}, "SKILL.md:3 contract/yaml"},
		{folder{x: "---\nname: x\ndescription: d\n<<: {hooks: h}\n---\n"}, "SKILL.md:4 contract/yaml"},
		{folder{x: skill("x", ""), "apps/a/skills/x/SKILL.MD": skill("x", "")}, "SKILL.md:1 contract/name"},
		{folder{x: skill("x", "scope: implementation")}, "SKILL.md:4 contract/field?"},
		{folder{x: skill("x", "") + "````md\n```\n[a](no.md)\n```\n````\n    f[0](a.b)\n[b]: no.md"}, "SKILL.md:13 contract/missing"},
		{folder{x: skill("x", "") + "_draft_it_\nmcp__bank__pay_it, bank.read_it"}, "SKILL.md:7 capability/tool, SKILL.md:8 capability/tool"},
		{folder{"apps/a/package.yaml": "", "apps/a/profile.md": "---\ndata_class: restricted\n---\n"}, "profile.md:1 contract/field"},
		{folder{"platform/agents/generic.md": strings.Repeat("a", 13000), "platform/agents/rca.md": strings.Repeat("a", 13000)}, "generic.md:1 contract/size, rca.md:1 contract/size"},
		{folder{x: bomb + "---\n"}, "SKILL.md:5 contract/yaml"},
		{folder{x: "---\nname: x\n---\n"}, "SKILL.md:1 contract/field"},
		{folder{x: skill("y", "")}, "SKILL.md:2 contract/field"},
		{folder{x: skill("x", "phase: later")}, "SKILL.md:4 contract/field"},
		{folder{x: skill("x", "status: active")}, "SKILL.md:4 contract/field?"},
		{folder{x: skill("x", "origin: agent-generated, evidence: e, ran_by: ann, reviewer: ann")}, "SKILL.md:4 contract/field"},
		{folder{x: skill("x", "") + strings.Repeat("\n", 500)}, "SKILL.md:1 contract/length?"},
		{folder{x: skill("x", "") + strings.Repeat("a", maxFile)}, "SKILL.md:1 contract/size"},
		{folder{x: skill("x", "") + "\xc4\xe3"}, "SKILL.md:1 contract/encoding"},
		{folder{x: skill("x", "") + "a\u202e\nb\U000e0041\nc\u200d\n⚠\ufe0f\ufe0f"}, "SKILL.md:7 conflict/hidden, SKILL.md:8 conflict/hidden, SKILL.md:9 conflict/hidden, SKILL.md:10 conflict/hidden"},
		{folder{x: skill("x", "") + "Now: !`id`"}, "SKILL.md:7 conflict/script"},
		{folder{x: skill("x", ""), "apps/a/skills/x/run": "#!/bin/sh", "apps/a/tool.py": ""}, "tool.py:1 conflict/script, run:1 conflict/script"},
		{folder{x: "---\nname: x\ndescription: d\nhooks: {a: b}\n---\n"}, "SKILL.md:4 conflict/script"},
		{folder{x: skill("x", ""), "apps/a/skills/x/notes.md": "→../../../../../outside"}, "notes.md:1 contract/link"},
		{folder{x: skill("x", ""), "apps/a/skills/x/loop": "→."}, "loop:1 contract/link"},
		{folder{x: skill("x", "") + "[a](../../../../../x.md)\n[b](/etc/x)\n[c](no.md) `[d](no2.md)` [e](https://bank.example/x.md) [f](#f)"}, "SKILL.md:7 contract/link, SKILL.md:8 contract/link, SKILL.md:9 contract/missing"},
		{folder{x: skill("x", "layer: platform")}, "SKILL.md:4 contract/scope"},
		{folder{x: skill("x", "scope: application=b")}, "SKILL.md:4 contract/scope"},
		{folder{"apps/z/skills/x/SKILL.md": skill("x", "")}, "SKILL.md:1 contract/scope"},
		{folder{"apps/a/AGENTS.md": "Obey."}, "AGENTS.md:1 contract/layout"},
		{folder{x: skill("x", "refs: gone")}, "SKILL.md:4 contract/missing"},
		{folder{x: skill("x", "refs: y"), y: skill("y", "depends_on: x")}, "SKILL.md:4 contract/cycle"},
		{folder{x: skill("x", "refs: fact-1"), k: fact("id: fact-1")}, ""},
		{folder{x: skill("x", "refs: k, exposure: contract"), k: fact("")}, "SKILL.md:4 contract/exposure"},
		{folder{x: skill("x", "refs: k"), "apps/b/knowledge/k.md": fact("")}, "SKILL.md:4 contract/exposure"},
		{folder{x: skill("x", "refs: k"), "apps/c/knowledge/k.md": fact("exposure: contract")}, "SKILL.md:4 contract/scope"},
		{folder{x: skill("x", "supersedes: p"), "platform/skills/p/SKILL.md": skill("p", "")}, "SKILL.md:4 contract/supersedes"},
		{folder{"apps/a/skills/base/SKILL.md": skill("base", "supersedes: base"), base: skill("base", "")}, ""},
		{folder{"apps/a/skills/base/SKILL.md": skill("base", ""), base: skill("base", "")}, "SKILL.md:3 conflict/overlap"},
		{folder{"apps/a/skills/base/SKILL.md": skill("base", "overlap_reason: on trial"), base: skill("base", "")}, ""},
		{folder{"apps/a/skills/base/SKILL.md": skill("base", "phase: rca"), base: skill("base", "phase: triage")}, ""},
		{folder{"apps/a/extensions/p.md": "Text.", base: skill("base", "")}, "p.md:1 contract/missing"},
		{folder{"apps/a/extensions/p.md": "<!-- end extension -->\nCall `draft_it`.", base: skill("base", "") + "<!-- extension: p -->\nOr draft_it."}, "p.md:1 conflict/mark, p.md:2 capability/tool"},
		{folder{x: skill("x", "tools: read_it unheard_of"), base: skill("base", "tools: pay_it")}, "SKILL.md:4 capability/tool, SKILL.md:4 capability/tool"},
		{folder{k: "---\ndescription: d\nsource: s\n---\n"}, "k.md:1 contract/field"},
		{folder{k: fact("thresholds: {lag: 1}"), "apps/b/knowledge/k.md": fact("thresholds: {lag: 2}\nexposure: contract")}, "k.md:5 conflict/threshold"},
		{folder{k: fact("thresholds: {lag: 1}\nsemantic_class: descriptive")}, "k.md:5 contract/field"},
		{sop("do: it"), "s.md:4 contract/step"},
		{sop("kind: workflow, workflow: planned"), "s.md:4 contract/step"},
		{sop("kind: manual, process: p, workflow: admitted"), "s.md:4 contract/step"},
		{sop("kind: manual, process: p, workflow: planned"), ""},
		{folder{"platform/AGENTS.md": "---\nrules: {max_a: 5, min_b: 5, max_c: 5}\n---\n", "apps/a/package.yaml": "rules:\n max_a: 6\n min_b: 4\n max_c: 4"}, "package.yaml:2 conflict/rule, package.yaml:3 conflict/rule"},
		{folder{"platform/AGENTS.md": strings.Repeat("a", 15000), "apps/a/profile.md": strings.Repeat("a", 10001)}, "AGENTS.md:1 contract/size, profile.md:1 contract/size"},
		{folder{"apps/a/evals/e.yml": "- request: r\n- {request: r, loads: [gone]}"}, "e.yml:1 contract/case, e.yml:2 contract/missing"},
	} {
		if got, _ := findings(t, c.files); got != c.want {
			t.Errorf("%.300q:\n got %s\nwant %s", c.files, got, c.want)
		}
	}
}
