package vectors

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

const asProgram = "QIFENG_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) == "" {
		os.Exit(m.Run())
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Buffer(nil, maxAnswer); lines.Scan(); {
		var q format.Question
		// So a line that gave away the name or the answer would fail the test.
		if err := json.Unmarshal(lines.Bytes(), &q, json.RejectUnknownMembers(true)); err != nil {
			panic(err)
		}
		fmt.Println(encode(must(askThisBuild(q))))
	}
}

func TestEachKindCrossesThePipes(t *testing.T) {
	var sample []format.Vector
	for kind := range kinds {
		all := group("", kind)
		for _, fails := range []bool{false, true} {
			if i := slices.IndexFunc(all, func(v format.Vector) bool { return (v.Expect.Error != "") == fails }); i >= 0 {
				sample = append(sample, all[i])
			}
		}
	}
	p := must(startProgram(t.Context(), fmt.Sprintf("GORACE=atexit_sleep_ms=0 %s=1 '%s'", asProgram, must(os.Executable()))))
	if out, err := check(t, p.ask, sample, 30); err != nil || len(sample) <= len(kinds) {
		t.Errorf("%d vectors: %v\n%s", len(sample), err, out)
	}
	if err := p.stop(); err != nil {
		t.Error(err)
	}
}

func TestAProgramThatMisbehavesIsNamed(t *testing.T) {
	defer func(answer, exit time.Duration) { answerTimeout, exitTimeout = answer, exit }(answerTimeout, exitTimeout)
	const patient, hasty = time.Minute, 50 * time.Millisecond
	for _, c := range []struct {
		command, says string
		answer, exit  time.Duration
	}{
		{"true", "its output ended", patient, patient},
		{"echo starting", "logs belong on standard error", patient, patient},
		{"cat", "1 of 1 checks failed", patient, patient},
		{"read q; echo {}; exit 3", "exit status 3", patient, patient},
		{"exec sleep 60", "must flush", hasty, patient},
		{"read q; echo {}; exec sleep 60", "did not exit", patient, hasty},
	} {
		answerTimeout, exitTimeout = c.answer, c.exit
		p := must(startProgram(t.Context(), c.command))
		_, err := check(t, p.ask, group("key/", "key_id")[:1], 0)
		if got := fmt.Sprint(err, p.stop()); !strings.Contains(got, c.says) {
			t.Errorf("%s: got %s, want %q", c.command, got, c.says)
		}
	}
}
