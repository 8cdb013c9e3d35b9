package audit

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestEveryEditOfALineIsFound(t *testing.T) {
	b, random := newBank(t), rand.New(rand.NewPCG(1, 2))
	b.run(2)
	b.run(1)
	for _, path := range []string{b.segments()[0], b.saved(b.source.Export)} {
		b.source.Paths = []string{path}
		b.intact()
		lines := linesOf(path)
		expectRejected := func(edited []string) {
			t.Helper()
			b.write(path, edited...)
			if report, err := b.source.Verify(nil); err == nil && report.Err() == nil {
				t.Fatalf("accepted:\n%s", strings.Join(edited, ""))
			}
		}
		for i, line := range lines {
			for range 20 {
				flipped := []byte(line)
				flipped[random.IntN(len(line)-1)] ^= 1 << random.IntN(8)
				expectRejected(slices.Replace(slices.Clone(lines), i, i+1, string(flipped)))
			}
			expectRejected(slices.Insert(slices.Clone(lines), i, "\n"))
			if i > 0 {
				expectRejected(slices.Insert(slices.Clone(lines), i, line))
				expectRejected(slices.Delete(slices.Clone(lines), i-1, i))
				expectRejected(slices.Replace(slices.Clone(lines), i-1, i+1, line, lines[i-1]))
			}
		}
		b.write(path, lines...)
	}
}

func TestOnlyTheKeyCanMakeAnEditConsistent(t *testing.T) {
	b := newBank(t)
	b.run(2)
	path := b.segments()[0]
	lines := linesOf(path)
	b.write(path, rehashed(lines)...)
	b.intact()

	lines[2] = strings.Replace(lines[2], "user-0", "user-9", 1)
	b.write(path, rehashed(lines)...)
	b.rejected("the seal over entries 1 to 6 fails")

	b.write(path, rehashed(lines[:len(lines)-1])...)
	b.run(0)
	if notes := fmt.Sprint(b.intact().Chains[0].Notes); !strings.Contains(notes, "6 entries lay unsealed") {
		t.Errorf("a gateway sealed a forgery, and the notes are %s", notes)
	}

	b.source.Keys = newBank(t).source.Keys
	b.rejected("not a trusted bank key")
}

func TestCheckpointFindsWhatNoLinkCan(t *testing.T) {
	b := newBank(t)
	other := b.open()
	dir := b.run(1)
	path := testkit.Must(listed(dir, segmentName))[0]
	earlier := linesOf(path)
	b.run(1)
	b.succeed(other.Close())
	checkpoint, export := b.saved(b.source.Checkpoint), b.saved(b.source.Export)
	b.write(checkpoint, "\ufeff\r\n", strings.ReplaceAll(strings.Join(linesOf(checkpoint), "\n"), "\n", "\r\n"))
	onlyWithCheckpoint := func(says string) {
		t.Helper()
		b.source.Checkpoints = nil
		b.intact()
		for _, path := range []string{export, checkpoint} {
			b.source.Checkpoints = []string{path}
			b.rejected(says)
		}
	}
	b.source.Checkpoints = []string{checkpoint, export}
	b.run(1)
	b.intact()

	b.succeed(os.RemoveAll(other.segments.dir))
	onlyWithCheckpoint(other.head.chain + " is in the checkpoint, with 2 entries, and is missing")
	b.write(path, earlier...)
	onlyWithCheckpoint("was cut: it ends at entry 5, and the checkpoint is at 9")
	b.run(5)
	onlyWithCheckpoint("entry 9 is not the one in the checkpoint")

	b.write(checkpoint, strings.Replace(strings.Join(linesOf(checkpoint), ""), `"seq":9`, `"seq":5`, 1))
	b.rejected("is not what")
	b.write(checkpoint, "\n")
	b.rejected("does not end in a checkpoint")
}

func TestMissingSegmentsAreNamed(t *testing.T) {
	b := newBank(t)
	b.options.segmentSize = 1
	b.run(3)
	segments := b.segments()
	b.succeed(os.Remove(segments[1]))
	b.rejected("entries 2 to ")
	b.succeed(os.Remove(segments[0]))
	b.rejected("no sealed expiry accounts for them")
}

func TestExpiryThatWasSlippedInExcusesNothing(t *testing.T) {
	b := newBank(t)
	b.options.segmentSize = 1
	b.run(1)
	segments := b.segments()
	last, forged := segments[len(segments)-1], encode(&Entry{Kind: KindExpiry, Through: 1, Time: time.Now(), Before: time.Now().Add(time.Hour)})
	b.write(last, rehashed(append(linesOf(last), string(forged)))...)
	b.run(0)
	b.intact()
	b.succeed(os.Remove(segments[0]))
	b.rejected("no sealed expiry accounts for them")
}

func TestAuditSealsAndAnswersSealsDoNotPassForEachOther(t *testing.T) {
	b := newBank(t)
	b.run(0)
	auditSeal := b.entries(KindSeal)[0].Seal
	answer, chainHash, err := envelope.NewResponse(envelope.Head{AppID: "app", Status: 200}, nil, nil)
	b.succeed(err)
	sealed := make(chan string)
	b.succeed(b.batcher.Submit(chainHash, func(seal []byte, _ error) { sealed <- string(seal) }))
	answerSeal := <-sealed

	for seal, passes := range map[string]bool{answerSeal: true, string(auditSeal): false} {
		answer.Seal = base64.StdEncoding.EncodeToString([]byte(seal))
		if _, _, err := (&envelope.Verifier{Keys: b.source.Keys, Evidence: true}).Response(answer); (err == nil) != passes {
			t.Errorf("as an answer's, %s gives %v", seal, err)
		}
	}
	// Whoever writes a checkpoint chooses its hash, and so can name the answer's own.
	checkpoint := b.saved(b.source.Checkpoint)
	b.write(checkpoint, string(mark{position{"0123456789abcdef", 1, chainHash}, []byte(answerSeal)}.line()))
	b.source.Checkpoints = []string{checkpoint}
	b.rejected("not what the bank sealed")
}

func TestExportHasAllThatIsSealedAndNothingElse(t *testing.T) {
	b := newBank(t)
	b.options.segmentSize = 500
	unsealed := b.open()
	if _, err := b.source.Export(io.Discard); err == nil {
		t.Error("a log without seals was exported")
	}
	b.run(3)
	l := b.open()
	serve(l, Call{Subject: "late"})
	folder, export := b.source, b.saved(b.source.Export)
	b.succeed(l.Close())
	b.succeed(unsealed.Close())

	b.source.Paths = []string{export}
	if chains := b.intact().Chains; len(chains) != 1 || chains[0].Last != 8 || chains[0].Sealed != 8 || len(b.entries(KindIntent)) != 3 {
		t.Errorf("got %+v", chains[0])
	}
	lines := linesOf(export)
	b.write(export, lines[:len(lines)-1]...)
	if !b.intact().Chains[0].Overdue(time.Now(), time.Hour) {
		t.Error("a cut export looks as if it were waiting for a seal")
	}
	for says, text := range map[string]string{
		"byte for byte":                   strings.ReplaceAll(strings.Join(lines, ""), "\n", "\r\n"),
		"byte-order mark":                 "\ufeff" + strings.Join(lines, ""),
		`the format is "qifeng-audit-v2"`: strings.Replace(lines[0], "v1", "v2", 1),
		"has no header":                   "",
		"does not start with":             "listen: 127.0.0.1\n",
	} {
		b.write(export, text)
		b.rejected(says)
	}

	b.source = folder
	b.succeed(os.Remove(l.segments.dir + "/0000000000000001.jsonl"))
	if _, err := b.source.Export(io.Discard); err == nil {
		t.Error("a damaged log was exported")
	}
}

// This follows docs/reviewers/audit.md, and shares no code with the verifier.
func TestFormatIsAsDocumented(t *testing.T) {
	b := newBank(t)
	b.run(1)
	lines := linesOf(b.saved(b.source.Export))
	sum := func(text string) string { return fmt.Sprintf("%x", sm3.Sum([]byte(text))) }
	chain := regexp.MustCompile(`"chain":"(\w+)"`).FindStringSubmatch(lines[0])[1]
	hash := sm3.Sum([]byte("QIFENG-AUDIT-START-v1\n" + chain))
	if want := fmt.Sprintf(`{"format":"qifeng-audit-v1","chain":"%s","seq":0,"hash":"%x"}`+"\n", chain, hash); lines[0] != want {
		t.Errorf("got %s, want %s", lines[0], want)
	}
	for i, line := range lines[1:5] {
		hash = sm3.Sum([]byte("QIFENG-AUDIT-ENTRY-v1\n" + string(hash[:]) + line[75:len(line)-1]))
		if !regexp.MustCompile(fmt.Sprintf(`^\{"hash":"%x","seq":%d,"time":"[-\d]{10}T[:\d]{8}\.\d{3}Z","kind":"`, hash, i+1)).MatchString(line) {
			t.Errorf("got %s", line)
		}
	}
	var checkpoint struct{ Seal map[string]any }
	b.succeed(json.Unmarshal([]byte(lines[5]), &checkpoint))
	if want := sum(fmt.Sprintf("QIFENG-AUDIT-SEAL-v1\n%s 4 %x", chain, hash)); checkpoint.Seal["chain_hash"] != want {
		t.Errorf("got %s, want a seal over %s", lines[5], want)
	}
}
