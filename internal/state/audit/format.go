package audit

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// The profile's domains all start with "BANK-", so no hash of ours can stand in for one of its.
const (
	domainStart = "QIFENG-AUDIT-START-v1\n"
	domainEntry = "QIFENG-AUDIT-ENTRY-v1\n"
	domainSeal  = "QIFENG-AUDIT-SEAL-v1\n"
)

const (
	format     = "qifeng-audit-v1"
	timeLayout = "2006-01-02T15:04:05.000Z"
	maxLine    = 32 << 20

	// An entry's line is hashOpen, its hash, hashClose, and the bytes that are hashed.
	hashOpen, hashClose = `{"hash":"`, `",`
	hashedFrom          = len(hashOpen) + 2*sm3.Size + len(hashClose)
)

var chainName = regexp.MustCompile(`^[0-9a-f]{16}$`)

// A position is a chain up to and including an entry.
type position struct {
	chain string
	seq   uint64
	hash  envelope.Digest
}

func origin(chain string) position {
	return position{chain: chain, hash: sm3.Sum([]byte(domainStart + chain))}
}

// next returns the position after an entry, given the part of its line that is hashed.
func (p position) next(hashed []byte) position {
	joined := append(make([]byte, 0, 2048), domainEntry...) // on the stack for the usual entry
	return position{p.chain, p.seq + 1, sm3.Sum(append(append(joined, p.hash[:]...), hashed...))}
}

// leaf is what the batcher seals.
func (p position) leaf() envelope.Digest {
	return sm3.Sum(fmt.Appendf(nil, "%s%s %d %s", domainSeal, p.chain, p.seq, p.hash))
}

// encode renders an entry that has no place yet, which needs no lock.
func encode(e *Entry) []byte {
	object, err := json.Marshal(e)
	if err != nil {
		panic(err) // plain values, and the batcher's own record
	}
	return object
}

// appendEntry appends the line that links an encoded entry to p, and returns the new position.
func (p position) appendEntry(dst []byte, now time.Time, object []byte) ([]byte, position) {
	start := len(dst)
	dst = append(hex.AppendEncode(append(dst, hashOpen...), p.hash[:]), hashClose...) // keeps the place
	dst = strconv.AppendUint(append(dst, `"seq":`...), p.seq+1, 10)
	dst = now.UTC().AppendFormat(append(dst, `,"time":"`...), timeLayout)
	dst = append(append(dst, `",`...), object[1:]...)
	p = p.next(dst[start+hashedFrom:])
	hex.Encode(dst[start+len(hashOpen):], p.hash[:])
	return append(dst, '\n'), p
}

// splitEntry returns the hash that a line states, and the bytes that it must be the hash of.
func splitEntry(line []byte) (stated envelope.Digest, hashed []byte, ok bool) {
	if len(line) < hashedFrom || !bytes.HasPrefix(line, []byte(hashOpen)) {
		return stated, nil, false
	}
	digits, ok := bytes.CutSuffix(line[len(hashOpen):hashedFrom], []byte(hashClose))
	_, err := hex.Decode(stated[:], digits[:2*sm3.Size])
	return stated, line[hashedFrom:], ok && err == nil && !bytes.ContainsAny(digits, "ABCDEF")
}

// A mark is a line that states a position. Without a seal it is a header, which
// the next entry continues from. With one it is a checkpoint.
type mark struct {
	position
	seal json.RawMessage
}

func (m mark) line() []byte {
	line := fmt.Appendf(nil, `{"format":%q,"chain":%q,"seq":%d,"hash":"%s"`, format, m.chain, m.seq, m.hash)
	if m.seal != nil {
		line = append(append(line, `,"seal":`...), m.seal...)
	}
	return append(line, "}\n"...)
}

var (
	errForeignLine = errors.New("the line is not of an audit log, or was edited or reformatted")
	errVersion     = errors.New("this version reads only the format " + format)
)

func parseMark(line []byte) (mark, error) {
	var members struct {
		Format, Chain, Hash string
		Seq                 uint64
		Seal                json.RawMessage
	}
	if err := json.Unmarshal(line, &members); members.Format != "" && members.Format != format {
		return mark{}, fmt.Errorf("the format is %.40q, and %w", members.Format, errVersion)
	} else if err != nil {
		return mark{}, errForeignLine
	}
	m := mark{position{chain: members.Chain, seq: members.Seq}, members.Seal}
	hash, _ := hex.DecodeString(members.Hash)
	copy(m.hash[:], hash)
	if !chainName.MatchString(m.chain) || string(m.line()) != string(line)+"\n" {
		return mark{}, errForeignLine
	}
	return m, nil
}

// eachLine visits a file's complete lines without their LF, and returns the size of an unfinished last one.
func eachLine(path string, visit func(line []byte) error) (torn int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if line, _, complete := bytes.Cut(data, []byte("\n")); complete {
			return len(line) + 1, line, nil
		} else if atEOF {
			torn = len(data)
		}
		return 0, nil, nil
	})
	for lines.Scan() {
		if err := visit(lines.Bytes()); err != nil {
			return 0, err
		}
	}
	return torn, lines.Err()
}
