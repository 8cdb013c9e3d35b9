package main

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestAnExposureIsTakenBackFromOpenSessions(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	l.revise(shardMap+".md", "semantic_class: descriptive", "semantic_class: descriptive\nexposure: contract", "--now")
	session := l.begin(nil)
	l.load(session, shardMap).is(t, "ok")
	l.command(0, "", "rollback", "shard-map")
	l.load(session, shardMap).is(t, "refused evidence_missing")
	l.revise(shardMap+".md", "\nexposure: contract", "\nexposure: internal\nowner: carol", "--now")
	l.load(session, shardMap).is(t, "refused evidence_missing")
	l.revise(shardMap+".md", "first shard", "second shard", "--now")
	l.command(0, "", "revoke", "shard-map@4")
	l.load(session, shardMap).is(t, "refused evidence_missing")
}

func TestAThresholdThatWasTakenBackIsStillReplayed(t *testing.T) {
	t.Parallel()
	for _, withdrawal := range []string{"deactivate", "revoke"} {
		l := newLibrary(t)
		const file = "apps/ledger/knowledge/posting-lag.md"
		l.command(0, "", withdrawal, "posting-lag")
		succeed(t, l.Edit("sample-assets/"+file, "thresholds: {posting_lag_seconds: 120}", "semantic_class: descriptive"))
		succeed(t, l.Edit("sample-assets/"+file, "two minutes", "two days"))
		l.command(0, "", "publish", l.Path("sample-assets/apps/ledger"), "--as", "carol")
		l.command(0, "", "approve", "posting-lag", "--as", "bob")
		l.command(1, "lacks a replay", "promote", "posting-lag")
		matches(t, l.command(0, "", "eval", "posting-lag"), "apps/loans/evals/routing")
	}
}

func TestAReviewerSignsOffTheirOwnRemoval(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	for _, c := range []struct{ reviewer, lacks string }{{"gone", ""}, {"dana", "lacks the sign-off of the reviewer dana"}} {
		line := "  reviewer: " + c.reviewer + "\n"
		l.revise(lateBatch+"/SKILL.md", "metadata:\n", "metadata:\n"+line, "--now")
		l.revise(lateBatch+"/SKILL.md", line, "", "--as", "alice")
		l.command(0, "", "approve", "late-batch", "--as", "bob")
		l.command(0, "", "eval", "late-batch")
		l.command(0, "", "approve", "late-batch", "--as", "bob")
		if c.lacks != "" {
			l.command(1, c.lacks, "promote", "late-batch")
			l.command(0, "", "approve", "late-batch", "--as", c.reviewer)
		}
		l.command(0, "", "promote", "late-batch")
	}
}

func TestARevocationEndsSessionsThatARestoreForgot(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	l.run("database", "backup", l.Path("backup"))
	forgotten := l.begin(nil)
	l.load(forgotten, lateBatch).is(t, "ok")
	succeed(t, l.Stop())
	l.edit("services.db", "restored.db").run("database", "restore", l.Path("backup"))
	l = librarian{l.start().connect("/assets/mcp")}
	known := l.begin(nil)
	l.rates(forgotten).is(t, "200")

	l.command(0, "restored without its latest loads", "revoke", "late-batch")
	testkit.Eventually(t, "the session is held", func() bool { return strings.HasPrefix(string(l.rates(forgotten)), "403") })
	l.rates("").is(t, "403")
	l.rates(known).is(t, "200")
}
