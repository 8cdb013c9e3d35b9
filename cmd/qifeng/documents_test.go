package main

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const (
	sampleCard = "6222021234567890128"
	sampleLine = "2026-01-05," + sampleCard + ",CNY,1200.50\n"
)

func (r reply) find(t *testing.T, member string) string {
	t.Helper()
	found := regexp.MustCompile(`"` + member + `":\[?"([^"]+)"`).FindStringSubmatch(string(r))
	if found == nil {
		t.Fatalf("no %s in %s", member, r)
	}
	return found[1]
}

func (b bankOfServices) complete(route, id, script string) reply {
	return b.ask("", "POST", route+"message:send", strings.Replace(scripted(id, script), `"returnImmediately":true`, "", 1)).is(b.t, "200")
}

func (b bankOfServices) fetch(config, reference, purpose, to string) *process {
	return launch(b.t, "artifact", "fetch", "-c", b.Path(config), reference, "--purpose", purpose, "-o", b.Path(to))
}

func TestAFormalArtifactIsSealedOnlyOnceItsTaskHasCompleted(t *testing.T) {
	t.Parallel()
	b := newServices(t, "artifacts").start()
	b.run("check")
	task := b.complete("/letters/", "1", `"ask_after":1`).is(t, `200 .*"raw":.*INPUT_REQUIRED`)
	if strings.Contains(string(task), "qifengSeals") {
		t.Error(task)
	}
	id := task.get("task", "id")
	stream := b.ask("", "POST", "/letters/message:stream", `{"message":{"messageId":"2","taskId":"`+id+`","role":"ROLE_USER","parts":[{"text":"go on"}]}}`)
	task = b.ask("", "GET", "/letters/tasks/"+id, "")
	seal, content := task.find(t, "qifengSeals"), testkit.Must(base64.StdEncoding.DecodeString(task.find(t, "raw")))
	if stream.find(t, "qifengSeals") != seal || string(content) != sampleLine {
		t.Errorf("the stream has %s, and the task %s", stream, task)
	}
	verify := func(seal string, content []byte) *process {
		succeed(t, os.WriteFile(b.Path("seal"), []byte(seal), 0o600))
		succeed(t, os.WriteFile(b.Path("content"), content, 0o600))
		return launch(t, "verify", "--key", b.Path("bank/sign.pub.pem"), "--seal", b.Path("seal"), b.Path("content"))
	}
	matches(t, verify("\ufeff"+seal+"\r\n", content).expectExit(t, 0, "").stdout.String(), `version 2 of the artifact "statement" of the completed task "`+id)
	verify(seal, content[1:]).expectExit(t, 1, "not what the bank sealed")

	waiting := b.complete("/statements/", "3", `"ask_after":1`)
	b.fetch("adapter.yaml", waiting.find(t, "reference"), "bookkeeping", "early").expectExit(t, 1, "not_formal")
	b.ask("", "POST", "/statements/tasks/"+waiting.get("task", "id")+":cancel", "{}")
	b.fetch("adapter.yaml", waiting.find(t, "reference"), "bookkeeping", "early").expectExit(t, 1, "not_formal")
}

func TestACallerWhoMayNotHaveArtifactsGetsNoSeal(t *testing.T) {
	t.Parallel()
	b := newServices(t, "artifacts")
	succeed(t, b.Edit("policy.cedar", "// Any known caller", `@id("none") forbid (principal, action == Action::"fetch_artifacts", resource);`+"\n// Any known caller"))
	stream := b.start().ask("", "POST", "/letters/message:stream", scripted("m", ""))
	for _, answer := range []reply{stream, b.ask("", "GET", "/letters/tasks/"+stream.find(t, "id"), ""), b.ask("", "GET", "/letters/tasks?includeArtifacts=true", "")} {
		if strings.Contains(string(answer.is(t, "200 .*COMPLETED")), "qifengSeals") {
			t.Error(answer)
		}
	}
}

func TestAReferenceIsAuthorisedAtEachUse(t *testing.T) {
	t.Parallel()
	b := newServices(t, "artifacts").edit("services.db", testkit.StartPostgres(t).URL).start()
	const size = 3*192<<10 + 7
	statement, report := b.complete("/statements/", "1", fmt.Sprint(`"size":`, size)), b.complete("/reports/", "2", "").is(t, `200 .*card [0-9]*\*`)
	if strings.Contains(string(report), sampleCard) || strings.Contains(string(report), "qifengSeals") {
		t.Error(report)
	}
	b.fetch("adapter.yaml", statement.find(t, "reference"), "bookkeeping", "a.csv").expectExit(t, 0, "")
	if got := string(testkit.Must(os.ReadFile(b.Path("a.csv")))); got != strings.Repeat(sampleLine, size/10)[:size] || b.read("a.csv.seal") != statement.find(t, "qifengSeals") {
		t.Errorf("it has %d bytes", len(got))
	}
	b.fetch("adapter.yaml", statement.find(t, "reference"), "bookkeeping", "a.csv").expectExit(t, 2, "exists already")
	b.fetch("adapter.yaml", report.find(t, "reference"), "loan-review", "b.csv").expectExit(t, 1, "no_such_document")
	b.fetch("terminal.yaml", report.find(t, "reference"), "loan-review", "b.csv").expectExit(t, 0, "")
	matches(t, b.read("b.csv"), sampleCard)
	launch(t, "verify", "--keys", b.Path("terminal.yaml"), "--seal", b.Path("b.csv.seal"), b.Path("b.csv")).expectExit(t, 0, "")

	// The terminal reads on the caller's authority, and so loses it with the caller.
	b.run("revoke", "--app", "demo-partner")
	tries := 0
	testkit.Eventually(t, "the terminal is refused", func() bool {
		tries++
		return exec.Command(testkit.Must(os.Executable()), "artifact", "fetch", "-c", b.Path("terminal.yaml"), report.find(t, "reference"), "--purpose", "loan-review", "-o", b.Path(fmt.Sprint("try", tries))).Run() != nil
	})
	b.fetch("terminal.yaml", report.find(t, "reference"), "loan-review", "c.csv").expectExit(t, 1, "authority_withdrawn")
}
